"""How each program is configured. The peers keep every connection, log nothing and add no field."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REPLY_BYTES = 512


@dataclass(frozen=True)
class Site:
    folder: Path
    port: int
    upstream_port: int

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


def stopbank(site: Site, paths: Sequence[str] = ("/",), endpoints: int = 1, keys: str = "") -> list[str]:
    """Every protection that is on by default stays on. `keys` are added to each route."""
    binary = Path(os.environ.get("STOPBANK", ROOT / "build/stopbank")).resolve()
    if not binary.exists():
        raise SystemExit(f"{binary} is missing: run ./dev build")
    routes = "".join(f"  - {{path: {path}, upstream: service, {keys}}}\n" for path in paths)
    return [str(binary), "run", site.write("stopbank.yaml", f"""\
listen: 127.0.0.1:{site.port}
admin: 127.0.0.1:0
workers: 1
upstreams:
  service:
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


def nginx_upstream(site: Site, endpoints: int) -> list[str]:
    listeners = "".join(f"listen {address} backlog=4096;\n" for address in site.endpoints(endpoints))
    return nginx(site, "upstream", f'server {{ {listeners} return 200 "{"x" * REPLY_BYTES}"; }}')


def nginx_proxy(site: Site) -> list[str]:
    return nginx(site, "proxy", f"""\
upstream service {{ server {site.endpoints(1)[0]}; keepalive 512; keepalive_requests 1000000000; }}
  server {{
    listen 127.0.0.1:{site.port} backlog=4096;
    location / {{ proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection ""; }}
  }}""")


def nginx_refusing(site: Site) -> list[str]:
    return nginx(site, "proxy", f"server {{ listen 127.0.0.1:{site.port} backlog=4096; return 503; }}")


def haproxy(site: Site) -> list[str]:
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
  bind 127.0.0.1:{site.port}
  http-reuse always
  server one {site.endpoints(1)[0]}
""")]
