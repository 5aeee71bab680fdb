"""What is compared, and the targets. To add a comparison, add a row to CASES."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fleet_store import limited
from loads import Counts, ab, h2load, wrk
from proxies import (MOST_CONNECTIONS, Protocols, Site, Workload, haproxy, nghttpx, nginx_proxy,
                     nginx_refusing, relay, stopbank)


@dataclass(frozen=True)
class Contestant:
    name: str
    command: Callable[[Site], list[str]]
    status: int = 200  # of every reply
    total_target: float | None = None  # beside this peer, in place of the case's targets


STOPBANK = Contestant("stopbank", stopbank)
NGINX = Contestant("nginx", nginx_proxy)
HAPROXY = Contestant("haproxy", haproxy)


@dataclass(frozen=True)
class Case:
    """The targets are least ratios of requests per CPU-second: the subject's, over each peer's."""

    name: str
    story: str
    workload: Workload = Workload()
    protocols: Protocols = Protocols()
    load: Callable[[Site, int], Counts] = wrk
    subject: Contestant = STOPBANK
    peers: tuple[Contestant, ...] = (NGINX, HAPROXY)
    total_target: float = 1
    user_target: float | None = None
    logs: bool = False  # a line for each request


def with_feature(name: str, story: str, workload: Workload, ours: dict[str, str], in_nginx: dict[str, str],
                 in_haproxy: dict[str, str], logs: bool = False) -> Case:
    """Each program has its own lines for the feature."""
    return Case(name, story, workload, logs=logs, subject=Contestant("stopbank", partial(stopbank, **ours)),
                peers=(Contestant("nginx", partial(nginx_proxy, **in_nginx)),
                       Contestant("haproxy", partial(haproxy, **in_haproxy))))


WITHIN_A_TENTH = 1 / 1.1
MANY_PATHS = tuple(f"/team{n % 50}/service{n}" for n in range(2000))
MANY_ENDPOINTS = 5000
ONE_ROUTE = Contestant("one route", stopbank)
CACHED = "fallback: {cache: {max_age: 1h, shared: true}}"
TLS = Protocols(tls_in=True)
RECONNECTING = Workload(fields=(("Connection", "close"),), connections=64)
BROWSER_FIELDS = (
    ("User-Agent", "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Safari/537.36"),
    ("Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"),
    ("Accept-Language", "en-NZ,en;q=0.9"),
    ("Authorization", "Bearer " + "t0Ken." * 100),
    ("Cookie", "; ".join(f"cookie{n}={'c0Ok1e' * 32}" for n in range(20))),
    *((f"X-Context-{n}", f"value-{n}-" + "v" * n) for n in range(24)))  # and Host

CASES = (
    Case("proxy", "512-byte replies from one endpoint", total_target=1.2, user_target=2,
         peers=(NGINX, HAPROXY, Contestant("relay", relay, total_target=1 / 1.15))),
    Case("get-0", "empty replies", Workload(reply_bytes=0)),
    Case("get-16k", "replies of 16 KB", Workload(reply_bytes=16_384)),
    Case("get-10m", "replies of 10 MB", Workload(reply_bytes=10_000_000, connections=8)),
    Case("post-0", "empty POSTs", Workload(request_bytes=0)),
    Case("post-16k", "POSTs of 16 KB", Workload(request_bytes=16_384)),
    Case("post-10m", "POSTs of 10 MB", Workload(request_bytes=10_000_000, connections=8)),
    Case("fields", "30 header fields, with 4 KB of cookies", Workload(fields=BROWSER_FIELDS)),
    Case("one", "one connection", Workload(connections=1)),
    Case("many", f"{MOST_CONNECTIONS:,} connections, all busy", Workload(connections=MOST_CONNECTIONS)),
    Case("connect", "a new connection for each request", RECONNECTING),
    Case("handshake", "the same with a full TLS handshake", RECONNECTING, TLS, ab),
    Case("workers", "two workers, which share the cores with the load", Workload(workers=2)),
    with_feature("log", "an access log in a file", Workload(), {"top": "access_log: access.log"},
                 {"keys": "access_log access.log combined buffer=64k flush=100ms;"},
                 {"keys": "log stdout format raw local0\n  option httplog"}, logs=True),
    with_feature("tenants", "10,000 tenants in turn, each with a rate limit", Workload(tenants=10_000),
                 {"top": "tenant: {header: X-Tenant}", "keys": "rate_limit: {rate: 1000/s, per: tenant}"},
                 {"top": "limit_req_zone $http_x_tenant zone=tenants:10m rate=1000r/s;",
                  "keys": "limit_req zone=tenants burst=1000 nodelay;"},
                 {"keys": """stick-table type string size 100k expire 1m store http_req_rate(1s)
                   http-request track-sc0 req.hdr(X-Tenant)
                   http-request deny if { sc_http_req_rate(0) gt 1000 }"""}),
    with_feature("fallback", "a failing upstream: the cached fallback, beside the peers' cache hits",
                 Workload(failing=True), {"keys": CACHED},
                 {"top": "proxy_cache_path cache keys_zone=replies:1m; open_file_cache max=16;",
                  "keys": "proxy_cache replies;"},
                 {"top": "cache replies\n  total-max-size 16\n  max-age 3600",
                  "keys": "http-request cache-use replies\n  http-response cache-store replies"}),
    Case("keeping", "a healthy upstream whose every reply is kept for the fallback, beside plain proxying",
         subject=Contestant("stopbank", partial(stopbank, keys=CACHED))),
    Case("tls", "HTTP/1.1 over TLS", protocols=TLS, load=h2load),
    Case("h2", "HTTP/2 on both sides", protocols=Protocols(http2_in=True, http2_out=True), load=h2load,
         peers=(HAPROXY, Contestant("nghttpx", nghttpx, total_target=WITHIN_A_TENTH)), total_target=1.2),
    Case("h2-h1", "HTTP/2 to HTTP/1.1", protocols=Protocols(http2_in=True), load=h2load),
    Case("h2-tls", "HTTP/2 over TLS to HTTP/1.1", protocols=Protocols(http2_in=True, tls_in=True),
         load=h2load),
    Case("refusal", "every request refused: by a rate limit, and by nginx's `return 503`",
         subject=Contestant("stopbank", partial(stopbank, keys="rate_limit: {rate: 1/h}"), 429),
         peers=(Contestant("nginx", nginx_refusing, 503),)),
    Case("fleet", "a concurrency limit and a rate limit with `scope: fleet`, and with `scope: process`",
         subject=Contestant("fleet", partial(limited, scope="fleet")),
         peers=(Contestant("process", partial(limited, scope="process")),), total_target=1 / 1.05),
    Case("routes", "2,000 routes, requested in turn", Workload(paths=MANY_PATHS),
         subject=Contestant("many", partial(stopbank, paths=MANY_PATHS)), peers=(ONE_ROUTE,),
         total_target=WITHIN_A_TENTH),
    Case("scale", "2,000 routes to 5,000 endpoints", Workload(paths=MANY_PATHS, endpoints=MANY_ENDPOINTS),
         subject=Contestant("many", partial(stopbank, paths=MANY_PATHS, endpoints=MANY_ENDPOINTS)),
         peers=(ONE_ROUTE,), total_target=WITHIN_A_TENTH),
)
