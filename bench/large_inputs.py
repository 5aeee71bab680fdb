"""Configurations and scenarios far larger than most, each of which stretches one dimension."""

import json


def upstreams(count: int, endpoints: int = 5, keys: str = "") -> str:
    def listed(upstream: int) -> str:
        return ", ".join(f'"unix:/nonexistent/{upstream}-{n}"' for n in range(endpoints))
    return "upstreams:\n" + "".join(f"  service-{n}: {{endpoints: [{listed(n)}], {keys}}}\n"
                                    for n in range(count))


def host_of(route: int) -> str:
    return f"api.c{route % 500}.example.com"


def path_of(route: int) -> str:
    return f"/v{route % 3}/things/r{route}"


def route(n: int, upstream: str, keys: str) -> str:
    """A third have a wildcard for a host, and a quarter one in their path."""
    host = host_of(n).replace("api", "*") if n % 3 == 0 else host_of(n)
    path = path_of(n).replace("things", "*") if n % 4 == 0 else path_of(n)
    return f'  - {{name: r{n}, host: "{host}", path: "{path}", upstream: {upstream}, {keys}}}\n'


def site(routes: int, ports: tuple[int, int] = (8080, 9901), keys: str = "", more: str = "") -> str:
    """With 1,000 upstreams of five endpoints, and 10,000 tenants that have weights."""
    weights = {f"tenant-{n}": 1 + n % 5 for n in range(10_000)}
    return (f"listen: 127.0.0.1:{ports[0]}\nadmin: 127.0.0.1:{ports[1]}\nworkers: 1\n"
            f"flags: {{closed: true}}\ntenant: {{header: X-Tenant, weights: {json.dumps(weights)}}}\n"
            + more + upstreams(1000) + "routes:\n"
            + "".join(route(n, f"service-{n % 1000}", keys) for n in range(routes)))


def closed_site(routes: int, ports: tuple[int, int] = (8080, 9901)) -> str:
    """The gateway itself answers on every route but /open."""
    return (site(routes, ports, "objective: {useful: 99%}, when_flag: {closed: refuse}")
            + "  - {path: /open, upstream: service-0}\n")


def misspelt_site(routes: int) -> str:
    """Three faults on every route."""
    return site(routes, keys="dedline: 1s, reserve: 5").replace("upstream: service-", "upstream: servce-")


def many_hosts(routes: int, hosts: int) -> str:
    def names(route: int) -> str:
        return ", ".join(f"h{n}.r{route}.example" for n in range(hosts))
    return "listen: 127.0.0.1:8080\n" + upstreams(1) + "routes:\n" + "".join(
        f"  - {{path: /, upstream: service-0, methods: [GET, PUT, POST, DELETE], host: [{names(n)}]}}\n"
        for n in range(routes))


def one_wide_upstream(endpoints: int) -> str:
    return "listen: 127.0.0.1:8080\n" + upstreams(1, endpoints) + "routes: {path: /, upstream: service-0}\n"


def scenario(duration: str, streams: int, rate: float, services: int = 1, instances: int = 4,
             replicas: int = 1, faults: int = 0, objectives: int = 0) -> str:
    """For `site`. Each stream has a route and a tenant of its own, and triples its rate for ten seconds."""
    def route_of(stream: int) -> str:
        return f"r{stream % services + 1000 * (stream // services % 10)}"
    return json.dumps({
        "duration": duration,
        "replicas": replicas,
        "services": {f"service-{n}": {"instances": instances, "workers": 16, "latency": "40ms"}
                     for n in range(services)},
        "traffic": [{"route": route_of(n), "tenant": f"tenant-{n}", "rate": f"{rate / streams}/s",
                     "changes": [{"at": "20s", "for": "10s", "rate": f"{3 * rate / streams}/s"}]}
                    for n in range(streams)],
        "faults": [{"at": f"{n / 4}s", "for": "100ms", "service": f"service-{n % services}",
                    "latency": f"{50 + n}ms"} for n in range(faults)],
        "objectives": [{"tenant": f"tenant-{n % streams}", "useful": "0%"} for n in range(objectives)],
    })
