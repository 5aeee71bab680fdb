"""What is compared, and the targets. To add a comparison, add a row to CASES."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fleet_store import limited
from proxies import Protocols, Site, haproxy, nghttpx, nginx_proxy, nginx_refusing, stopbank


@dataclass(frozen=True)
class Contestant:
    name: str
    command: Callable[[Site], list[str]]
    status: int = 200  # of every reply
    total_target: float | None = None  # beside this peer, in place of the case's


@dataclass(frozen=True)
class Case:
    """The targets are least ratios of requests per CPU-second: the subject's, over its best peer's."""

    name: str
    story: str
    subject: Contestant
    peers: tuple[Contestant, ...]
    total_target: float
    user_target: float | None = None
    paths: tuple[str, ...] = ("/",)  # requested in turn
    endpoints: int = 1
    protocols: Protocols = Protocols()


MANY_PATHS = tuple(f"/team{n % 50}/service{n}" for n in range(2000))
MANY_ENDPOINTS = 5000
ONE_ROUTE = Contestant("one route", stopbank)
WITHIN_A_TENTH = 1 / 1.1
STOPBANK = Contestant("stopbank", stopbank)
NGINX = Contestant("nginx", nginx_proxy)
HAPROXY = Contestant("haproxy", haproxy)

CASES = (
    Case("proxy", "512-byte replies from one endpoint", STOPBANK, (NGINX, HAPROXY),
         total_target=1.2, user_target=2),
    Case("h2", "HTTP/2 on both sides", STOPBANK,
         (HAPROXY, Contestant("nghttpx", nghttpx, total_target=WITHIN_A_TENTH)), 1.2,
         protocols=Protocols(http2_in=True, http2_out=True)),
    Case("h2-h1", "HTTP/2 to HTTP/1.1", STOPBANK, (NGINX, HAPROXY), 1, protocols=Protocols(http2_in=True)),
    Case("h2-tls", "HTTP/2 over TLS to HTTP/1.1", STOPBANK, (NGINX, HAPROXY), 1,
         protocols=Protocols(http2_in=True, tls_in=True)),
    Case("tls", "HTTP/1.1 over TLS", STOPBANK, (NGINX, HAPROXY), 1, protocols=Protocols(tls_in=True)),
    Case("refusal", "every request refused: by a rate limit, and by nginx's `return 503`",
         Contestant("stopbank", partial(stopbank, keys="rate_limit: {rate: 1/h}"), 429),
         (Contestant("nginx", nginx_refusing, 503),), WITHIN_A_TENTH),
    Case("fleet", "a concurrency limit and a rate limit with `scope: fleet`, and with `scope: process`",
         Contestant("fleet", partial(limited, scope="fleet")),
         (Contestant("process", partial(limited, scope="process")),), 1 / 1.05),
    Case("routes", "2,000 routes, requested in turn",
         Contestant("many", partial(stopbank, paths=MANY_PATHS)), (ONE_ROUTE,), WITHIN_A_TENTH,
         paths=MANY_PATHS),
    Case("scale", "2,000 routes to 5,000 endpoints",
         Contestant("many", partial(stopbank, paths=MANY_PATHS, endpoints=MANY_ENDPOINTS)), (ONE_ROUTE,),
         WITHIN_A_TENTH, paths=MANY_PATHS, endpoints=MANY_ENDPOINTS),
)
