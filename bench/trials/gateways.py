"""How each gateway is configured for a trial.

Stopbank learns the endpoints, the deadline, the tenant header and the bulk path: no capacity figure.
The tuned peers are also told the healthy service's worker count, as their operator would know it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Site:
    folder: Path
    port: int
    admin_port: int
    endpoints: list[int]
    workers: int

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)


def stopbank(site: Site) -> list[str]:
    endpoints = ", ".join(f"127.0.0.1:{port}" for port in site.endpoints)
    config = site.write("stopbank.yaml", f"""\
listen: 127.0.0.1:{site.port}
admin: 127.0.0.1:{site.admin_port}
tenant: {{header: X-Tenant}}
upstreams:
  service:
    endpoints: [{endpoints}]
routes:
  - {{path: /bulk, upstream: service, deadline: 1s, class: bulk}}
  - {{path: /, upstream: service, deadline: 1s}}
""")
    return [os.path.abspath(os.environ.get("STOPBANK", "build/stopbank")), "run", config]


def haproxy(site: Site, rules: str, server_options: str) -> list[str]:
    servers = "".join(f"  server s{p} 127.0.0.1:{p} check {server_options}\n" for p in site.endpoints)
    config = site.write("haproxy.cfg", f"""\
global
  nbthread 1
  maxconn 8000
defaults
  mode http
  timeout connect 200ms
  timeout client 30s
  timeout server 1s
  option redispatch 1
  retries 2
listen service
  bind 127.0.0.1:{site.port}
  option httpchk GET /healthz
  http-reuse always
{rules}{servers}""")
    return [os.environ.get("HAPROXY", "haproxy"), "-db", "-f", config]


def haproxy_tuned(site: Site) -> list[str]:
    slots = round(site.workers * float(os.environ.get("HAPROXY_SLOTS", "1.25")))
    return haproxy(site, f"""\
  balance leastconn
  option abortonclose
  timeout queue {os.environ.get("HAPROXY_QUEUE", "50ms")}
  retry-on conn-failure empty-response 503
  stick-table type string size 10k expire 10s store conn_cur
  http-request track-sc0 req.hdr(x-tenant)
  http-request set-priority-offset sc0_conn_cur,mul(10)
  http-request set-priority-class int(1) if {{ path_beg /bulk }}
""", f"inter 500ms observe layer7 error-limit 10 on-error mark-down maxconn {slots}")


def nginx_tuned(site: Site) -> list[str]:
    servers = "".join(f"server 127.0.0.1:{p} max_conns={site.workers * 2} max_fails=0; "
                      for p in site.endpoints)
    scratch = "".join(f"{kind}_temp_path {kind}; "
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = site.write("nginx.conf", f"""\
daemon off; master_process off; pid nginx.pid; error_log /dev/null;
events {{ worker_connections 8000; }}
http {{
  access_log off; {scratch}
  upstream service {{ least_conn; {servers} keepalive 256; }}
  server {{
    listen 127.0.0.1:{site.port} backlog=4096;
    location / {{
      proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_connect_timeout 200ms; proxy_read_timeout 1s;
      proxy_next_upstream error timeout http_503; proxy_next_upstream_tries 3; proxy_next_upstream_timeout 1s;
    }}
  }}
}}
""")
    return [os.environ.get("NGINX", "nginx"), "-p", str(site.folder), "-e", "/dev/null", "-c", config]


GATEWAYS: dict[str, Callable[[Site], list[str]]] = {
    "stopbank": stopbank,
    "haproxy-tuned": haproxy_tuned,
    "nginx-tuned": nginx_tuned,
    "haproxy-plain": lambda site: haproxy(site, "", ""),
}
