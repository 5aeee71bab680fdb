"""The gateway, its upstreams and its store, and the faults that strike them whole."""

import functools
import itertools
import time
from random import Random

from harness import Authority, Gateway, Upstream, eventually
from harness.http2 import Http2Upstream

from . import service
from .callers import Connection
from .calls import KINDS, UPSTREAMS, Call

NARROW_SLOTS = 4
CACHE_BYTES = 1 << 20
ROUTES = {
    "read": {"rate_limit": {"rate": "5000/s", "scope": "fleet"}},
    "cached": {"fallback": {"cache": {"per": ["X-Owner"], "max_bytes": f"{CACHE_BYTES}B"}}},
    "keyed": {"idempotency": {"per": ["X-Owner"], "listen_for": "1s", "keep": "2m"}},
    "job": {"jobs": {"per": ["X-Owner"], "listen_for": "1s", "keep": "2m"}},
}


class Site:
    def __init__(self, folder, postgres, books, seed):
        self.postgres, self.books, self.seed = postgres, books, seed
        self.random, self._editions = Random(f"{seed} site"), itertools.count(1)
        self._store, self._authority = postgres.new_store(), Authority(folder / "authority")
        self._pair = self._authority.issue()
        self.trust = {protocol: self._authority.trusting([protocol]) for protocol in ("h2", "http/1.1")}
        options = {"handler": functools.partial(service.handle, books), "read_bodies": False}
        self.pools = {"http1": [Upstream(**options) for _ in range(3)],
                      "http2": [Http2Upstream(**options) for _ in range(3)],
                      "tls": [Upstream(tls=self._pair.serving(), **options) for _ in range(3)],
                      "narrow": [Upstream(**options)]}
        self.servers = sum(self.pools.values(), [])
        self.gateway = Gateway(folder / "gateway", self.config(0))

    def config(self, edition):
        """Each edition leaves out other endpoints, renames every route, and has one route of its own."""
        upstreams = {name: {"endpoints": [server.address for server in pool if len(pool) == 1
                                          or server is not pool[edition % len(pool)]],
                            "linger": "1s", "keep_alive": "1s", "slow_start": "1s"}
                     for name, pool in self.pools.items()}
        upstreams["http2"]["protocol"] = "http2"
        upstreams["tls"]["tls"] = {"ca": self._authority.file}
        upstreams["narrow"] |= {"concurrency": {"max": NARROW_SLOTS, "scope": "fleet"}, "linger": "10s",
                                "queue": {"max_requests": 40}}
        routes = [{"name": f"{kind}-{upstream}-{edition % 3}", "path": f"/{kind}/{upstream}",
                   "upstream": upstream} | ROUTES.get(kind, {}) for kind in KINDS for upstream in UPSTREAMS]
        # Some of what a reload renames keeps its learned state.
        for route in routes[::2]:
            del route["name"]
        routes += [{"path": "/burst/narrow", "upstream": "narrow"},
                   {"path": f"/edition/{edition}", "upstream": "http1"}]
        return {"listen": ["127.0.0.1:0", {"address": "127.0.0.1:0", "tls": self._pair.files}], "workers": 3,
                "store": self._store, "fleet": {"name": "soak"}, "tenant": {"header": "X-Owner"},
                "access_log": "/dev/null", "drain": {"grace": "5s"},
                "limits": {"idle_timeout": "1s", "header_timeout": "1s", "keep_alive": "2s"},
                "upstreams": upstreams, "routes": [route | {"deadline": "1s"} for route in routes]}

    def ask(self, *calls, transport="HTTP/2"):
        connection = Connection(self, transport)
        outcomes = connection.exchange(calls)
        connection.end()
        return outcomes

    def reload(self):
        edition = next(self._editions)
        self.gateway.reload(self.config(edition))
        eventually(lambda: self.ask(Call("probe", "read", f"/edition/{edition - 1}")) == ["404 no_route"])
        self.books.note("reload")

    def burst(self):
        calls = [Call(f"burst-{self.random.random()}", "burst", "/burst/narrow") for _ in range(120)]
        connections = [Connection(self, "HTTP/1.1") for _ in range(20)]
        crowd = [self.books.start(each.exchange, [calls.pop()]) for each in connections]
        outcomes = self.ask(*calls)
        for thread, connection in zip(crowd, connections):
            thread.join()
            connection.end()
        if {"503 queue_full", "503 overloaded"} & set(outcomes):
            self.books.note("overload")

    def restart_endpoint(self):
        server = self.random.choice(self.servers[:-1])
        server.stop()
        time.sleep(self.random.uniform(0, 0.5))
        server.start()
        self.books.note("endpoint restart")

    def restart_store(self):
        self.postgres.crash()
        time.sleep(self.random.uniform(0, 1))
        self.postgres.start()
        self.books.note("store restart")

    def repeat(self, fault, every, stop):
        """At random moments, `every` seconds apart on average. The first comes within even a short run."""
        random = Random(f"{self.seed} {fault.__name__}")
        for pause in itertools.chain([min(every, 3)], itertools.repeat(every)):
            if stop.wait(random.uniform(0.25, 1.75) * pause):
                return
            fault()
