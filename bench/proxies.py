"""How each program is configured. The peers keep every connection, log nothing and add no field."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REPLY_BYTES = 512
CIPHER = "TLS_AES_128_GCM_SHA256"  # the only one that the load offers


@dataclass(frozen=True)
class Protocols:
    http2_in: bool = False
    http2_out: bool = False
    tls_in: bool = False


@dataclass(frozen=True)
class Site:
    folder: Path
    port: int
    upstream_port: int
    protocols: Protocols

    @property
    def url(self) -> str:
        return f"{'https' if self.protocols.tls_in else 'http'}://127.0.0.1:{self.port}"

    def certificate(self) -> Path:
        """One file, which also holds the key."""
        file = self.folder / "site.pem"
        if not file.exists():
            subprocess.run([program("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt",
                            "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=bench", "-keyout", file,
                            "-out", file], check=True, capture_output=True)
        return file

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def endpoints(self, count: int) -> list[str]:
        return [f"127.0.{n // 250}.{n % 250 + 1}:{self.upstream_port}" for n in range(count)]


def program(name: str) -> str:
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", f"{ROOT}/.cache/bin"]))
    if not path:
        raise SystemExit(f"{name} is missing: run ./dev install bench")
    return path


def stopbank(site: Site, paths: Sequence[str] = ("/",), endpoints: int = 1, keys: str = "",
             top: str = "") -> list[str]:
    """Every protection that is on by default stays on. `keys` join each route, and `top` the file."""
    binary = Path(os.environ.get("STOPBANK", ROOT / "build/stopbank")).resolve()
    if not binary.exists():
        raise SystemExit(f"{binary} is missing: run ./dev build")
    routes = "".join(f"  - {{path: {path}, upstream: service, {keys}}}\n" for path in paths)
    tls = f"tls: {{cert: {site.certificate()}, key: {site.certificate()}}}" if site.protocols.tls_in else ""
    return [str(binary), "run", site.write("stopbank.yaml", f"""\
listen: [{{address: "127.0.0.1:{site.port}", {tls}}}]
admin: 127.0.0.1:0
workers: 1
{top}
upstreams:
  service:
    protocol: {"http2" if site.protocols.http2_out else "http1"}
    endpoints: [{", ".join(site.endpoints(endpoints))}]
routes:
{routes}""")]


def nginx(site: Site, name: str, blocks: str) -> list[str]:
    scratch = "".join(f"{kind}_temp_path scratch; "
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    return [program("nginx"), "-p", str(site.folder), "-e", "stderr", "-c", site.write(f"{name}.conf", f"""\
daemon off; master_process off; pid {name}.pid;
events {{ worker_connections 18000; }}
http {{
  access_log off; keepalive_requests 1000000000; {scratch}
  {blocks}
}}
""")]


def upstream(site: Site, endpoints: int) -> list[str]:
    if site.protocols.http2_out:
        # nginx writes each stream's reply on its own, which would make the kernel most of every proxy's cost.
        site.write("index.html", "x" * REPLY_BYTES)
        return [program("nghttpd"), "--no-tls", "--address=127.0.0.1", f"--htdocs={site.folder}",
                str(site.upstream_port)]
    listeners = "".join(f"listen {address} backlog=4096;\n" for address in site.endpoints(endpoints))
    return nginx(site, "upstream", f'server {{ {listeners} return 200 "{"x" * REPLY_BYTES}"; }}')


def nginx_proxy(site: Site) -> list[str]:
    options = "http2" if site.protocols.http2_in else ""
    tls = ""
    if site.protocols.tls_in:
        options += " ssl"
        tls = f"ssl_protocols TLSv1.3; ssl_certificate {site.certificate()}; ssl_certificate_key site.pem;"
    return nginx(site, "proxy", f"""\
upstream service {{ server {site.endpoints(1)[0]}; keepalive 512; keepalive_requests 1000000000; }}
  server {{
    listen 127.0.0.1:{site.port} {options} backlog=4096; {tls}
    location / {{ proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection ""; }}
  }}""")


def nginx_refusing(site: Site) -> list[str]:
    return nginx(site, "proxy", f"server {{ listen 127.0.0.1:{site.port} backlog=4096; return 503; }}")


def nghttpx(site: Site) -> list[str]:
    """For HTTP/2 in clear text on both sides."""
    return [program("nghttpx"), "--conf=/dev/null", "--single-process", "--single-thread", "--no-via",
            "--no-add-x-forwarded-proto", "--no-server-rewrite", f"--frontend=127.0.0.1,{site.port};no-tls",
            f"--backend=127.0.0.1,{site.upstream_port};;proto=h2"]


def haproxy(site: Site) -> list[str]:
    options = "proto h2" if site.protocols.http2_in else ""
    if site.protocols.tls_in:
        options = f"ssl crt {site.certificate()} alpn h2,http/1.1"
    return [program("haproxy"), "-db", "-f", site.write("haproxy.cfg", f"""\
global
  nbthread 1
  maxconn 4000
defaults
  mode http
  timeout connect 1s
  timeout client 30s
  timeout server 15s
listen service
  bind 127.0.0.1:{site.port} {options}
  http-reuse always
  server one {site.endpoints(1)[0]} {"proto h2" if site.protocols.http2_out else ""}
""")]
