"""How each program is configured. The peers keep every connection, add no field, and suit the case."""

import os
import resource
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CIPHER = "TLS_AES_128_GCM_SHA256"  # the only one that a peer accepts
# A proxy may need two descriptors for each caller.
MOST_CONNECTIONS = min(10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2 - 200)
LARGE_BYTES = 1_000_000  # from here on, the peers are set up to stream


@dataclass(frozen=True)
class Protocols:
    http2_in: bool = False
    http2_out: bool = False
    tls_in: bool = False


@dataclass(frozen=True)
class Workload:
    paths: tuple[str, ...] = ("/",)  # requested in turn
    tenants: int = 0  # likewise, in X-Tenant
    fields: tuple[tuple[str, str], ...] = ()
    request_bytes: int | None = None  # of a POST
    reply_bytes: int = 512
    connections: int = 256
    endpoints: int = 1
    workers: int = 1
    failing: bool = False  # the upstream answers 503, except to a request with X-Healthy

    @property
    def large(self) -> bool:
        return max(self.reply_bytes, self.request_bytes or 0) >= LARGE_BYTES


@dataclass(frozen=True)
class Site:
    folder: Path
    port: int
    upstream_port: int
    protocols: Protocols
    workload: Workload

    @property
    def url(self) -> str:
        return f"{'https' if self.protocols.tls_in else 'http'}://127.0.0.1:{self.port}"

    @property
    def log(self) -> Path:
        return self.folder / "access.log"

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


def built(path: str | Path) -> str:
    if not Path(path).exists():
        raise SystemExit(f"{path} is missing: run ./dev build")
    return str(Path(path).resolve())


def stopbank(site: Site, paths: Sequence[str] = ("/",), endpoints: int = 1, keys: str = "",
             top: str = "") -> list[str]:
    """Every protection that is on by default stays on. `keys` join each route, and `top` the file."""
    routes = "".join(f"  - {{path: {path}, upstream: service, {keys}}}\n" for path in paths)
    tls = f"tls: {{cert: {site.certificate()}, key: {site.certificate()}}}" if site.protocols.tls_in else ""
    binary = built(os.environ.get("STOPBANK", ROOT / "build/stopbank"))
    return [binary, "run", site.write("stopbank.yaml", f"""\
listen: [{{address: "127.0.0.1:{site.port}", {tls}}}]
admin: 127.0.0.1:0
workers: {site.workload.workers}
{top}
upstreams:
  service:
    protocol: {"http2" if site.protocols.http2_out else "http1"}
    endpoints: [{", ".join(site.endpoints(endpoints))}]
routes:
{routes}""")]


def relay(site: Site) -> list[str]:
    return [built(ROOT / "build/relay"), str(site.port), str(site.upstream_port)]


def nginx(site: Site, name: str, blocks: str, workers: int = 1) -> list[str]:
    scratch = "".join(f"{kind}_temp_path scratch; "
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    processes = "master_process off;" if workers == 1 else f"worker_processes {workers};"
    return [program("nginx"), "-p", str(site.folder), "-e", "stderr", "-c", site.write(f"{name}.conf", f"""\
daemon off; pid {name}.pid; {processes}
events {{ worker_connections {2 * MOST_CONNECTIONS + 300}; }}
http {{
  access_log off; keepalive_requests 1000000000; client_max_body_size 0; {scratch}
  {blocks}
}}
""")]


def upstream(site: Site) -> list[str]:
    workload = site.workload
    body = "x" * workload.reply_bytes
    site.write("index.html", body)
    if site.protocols.http2_out:
        # nginx writes each stream's reply on its own, which would make the kernel most of every proxy's cost.
        return [program("nghttpd"), "--no-tls", "--address=127.0.0.1", f"--htdocs={site.folder}",
                str(site.upstream_port)]
    answer = f'return 200 "{body}";'
    if len(body) > 4000:  # the most that nginx's configuration holds
        answer = f"root {site.folder}; sendfile on; tcp_nopush on; open_file_cache max=1;"
    elif workload.request_bytes:
        # A mirror makes nginx read the whole body before it answers.
        answer = f"""client_body_buffer_size {2 * workload.request_bytes};
          location / {{ mirror /sink; empty_gif; error_page 405 = @answer; }}
          location = /sink {{ return 204; }} location @answer {{ {answer} }}"""
    elif workload.failing:
        answer = f'if ($http_x_healthy = "") {{ return 503; }} expires 1h; {answer}'
    listeners = "".join(f"listen {address} backlog=4096;\n" for address in site.endpoints(workload.endpoints))
    return nginx(site, "upstream", f"server {{ {listeners} {answer} }}")


def nginx_proxy(site: Site, keys: str = "", top: str = "") -> list[str]:
    """`keys` join the location, and `top` the http block."""
    workload = site.workload
    options = "http2" if site.protocols.http2_in else ""
    if workload.workers > 1:
        options += " reuseport"
    if site.protocols.tls_in:
        options += " ssl"
        top += f"""ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites {CIPHER};
          ssl_certificate {site.certificate()}; ssl_certificate_key site.pem;"""
    if workload.large:
        keys += """proxy_buffering off; proxy_request_buffering off; client_body_buffer_size 256k;
          proxy_buffer_size 256k; proxy_buffers 4 256k;"""
    elif max(workload.reply_bytes, workload.request_bytes or 0) > 4000 or len(workload.fields) > 1:
        top += "client_header_buffer_size 8k; client_body_buffer_size 32k;"
        keys += "proxy_buffer_size 32k; proxy_buffers 4 32k;"
    return nginx(site, "proxy", f"""{top}
  upstream service {{
    server {site.endpoints(1)[0]}; keepalive {MOST_CONNECTIONS}; keepalive_requests 1000000000;
  }}
  server {{
    listen 127.0.0.1:{site.port} {options} backlog=4096;
    location / {{ proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection ""; {keys} }}
  }}""", workload.workers)


def nginx_refusing(site: Site) -> list[str]:
    return nginx(site, "proxy", f"server {{ listen 127.0.0.1:{site.port} backlog=4096; return 503; }}")


def nghttpx(site: Site) -> list[str]:
    """For HTTP/2 in clear text on both sides."""
    return [program("nghttpx"), "--conf=/dev/null", "--single-process", "--single-thread", "--no-via",
            "--no-add-x-forwarded-proto", "--no-server-rewrite", f"--frontend=127.0.0.1,{site.port};no-tls",
            f"--backend=127.0.0.1,{site.upstream_port};;proto=h2"]


def haproxy(site: Site, keys: str = "", top: str = "") -> list[str]:
    """`keys` join the listener, and `top` follows the global section's own lines."""
    workload = site.workload
    options = "proto h2" if site.protocols.http2_in else ""
    if site.protocols.tls_in:
        options = f"ssl crt {site.certificate()} alpn h2,http/1.1 ciphersuites {CIPHER}"
    if workload.large:
        keys += "\n  option splice-request\n  option splice-response"
        top += "\n  maxpipes 64\n  tune.pipesize 1048576"
    elif max(workload.reply_bytes, workload.request_bytes or 0) > 4000:
        top += "\n  tune.bufsize 32768"
    return [program("haproxy"), "-db", "-f", site.write("haproxy.cfg", f"""\
global
  nbthread {workload.workers}
  maxconn {MOST_CONNECTIONS + 20}
  tune.pool-low-fd-ratio 100
  tune.pool-high-fd-ratio 100
  {top}
defaults
  mode http
  timeout connect 5s
  timeout client 30s
  timeout server 15s
listen service
  bind 127.0.0.1:{site.port} {options}
  http-reuse always
  {keys}
  server one {site.endpoints(1)[0]} {"proto h2" if site.protocols.http2_out else ""}
""")]
