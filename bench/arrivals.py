"""Loads that arrive at their own pace, whatever the answers: latency at half load, and a tenfold overload."""

import json
import subprocess
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import compare
from cases import HAPROXY, NGINX, STOPBANK, Case, Contestant
from processes import Invalid, cores, cpu_seconds, new_site, pinned, running
from proxies import ROOT, Site, built, haproxy, nginx_proxy, stopbank, upstream
from rounds import Figures, in_rounds, verdict

LATENCY_STORY = "the latency that is added at half of what the slower peer can carry"
OVERLOAD_STORY = "ten times a service's capacity, beside peers that are told that capacity"

WORKERS, WORK_MS = 20, 10  # with more, the load cannot open its connections in time
CAPACITY = WORKERS * 1000 // WORK_MS
ADMITTED = WORKERS + WORKERS // 2  # by the peers: enough that no worker waits for work
DIRECT = Contestant("direct", lambda site: [])


@dataclass(frozen=True)
class Seen:
    sent: int
    served: int
    finished: int  # replies in time that came while it counted, whenever they were asked for
    refused: int
    p50: float
    p99: float
    cpu_seconds: float


def paced(site: Site, pid: int | None, rate: float, seconds: int, work_ms: int) -> Seen:
    """Through the proxy whose process is given, or else direct."""
    shape = (site.port if pid else site.upstream_port, site.upstream_port, rate, seconds, WORKERS, work_ms)
    command = pinned(cores()[1], [built(ROOT / "build/paced"), *map(str, shape)])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as load:
        assert load.stdout
        load.stdout.readline()
        before = cpu_seconds(pid)[1] if pid else 0
        report = load.stdout.readline()
        used = cpu_seconds(pid)[1] - before if pid else 0
    if load.returncode:
        raise Invalid("the load failed")
    return Seen(**json.loads(report), cpu_seconds=used)


def through(contestant: Contestant, site: Site, rate: float, seconds: int, work_ms: int) -> Seen:
    if contestant is DIRECT:
        return paced(site, None, rate, seconds, work_ms)
    with running(contestant.command(site), cores()[0], site.port) as pid:
        return paced(site, pid, rate, seconds, work_ms)


def latency(rounds: int, seconds: int) -> bool:
    peers = (NGINX, HAPROXY)
    with new_site() as site:
        with running(upstream(site), cores()[1], site.upstream_port):
            rate = min(compare.measure(Case("", ""), site, seconds, peer)["requests/s"] for peer in peers) / 2
        print(f"  {rate:.0f} requests a second")

        def measure(contestant: Contestant) -> Figures:
            seen = through(contestant, site, rate, seconds, work_ms=0)
            if seen.served != seen.sent:
                raise Invalid(f"{contestant.name} should serve everything, but gave {seen}")
            return {"p99 µs": seen.p99, "p50 µs": seen.p50}

        results = in_rounds([STOPBANK, *peers, DIRECT], rounds, measure)
    p99 = {name: median(run["p99 µs"] for run in runs) for name, runs in results.items()}
    met = p99[STOPBANK.name] <= min(p99[peer.name] for peer in peers)
    added = ", ".join(f"{one.name} {p99[one.name] - p99[DIRECT.name]:.0f} µs" for one in (STOPBANK, *peers))
    print(f"  added at p99: {added}; target {'met' if met else 'MISSED'}")
    return met


def overload(rounds: int, seconds: int) -> bool:
    subject = replace(STOPBANK, command=partial(stopbank, keys="deadline: 1s"))
    peers = (
        replace(NGINX, command=partial(nginx_proxy, top="limit_conn_zone $server_port zone=all:1m;",
                                       keys=f"limit_conn all {ADMITTED}; limit_conn_log_level info;")),
        replace(HAPROXY, command=partial(
            haproxy, keys=f"http-request return status 503 if {{ srv_conn(one) ge {ADMITTED} }}")))

    with new_site() as site:
        def measure(contestant: Contestant) -> Figures:
            seen = through(contestant, site, 10 * CAPACITY, seconds, WORK_MS)
            if not seen.served:
                raise Invalid(f"{contestant.name} served nothing: {seen}")
            return {"total µs": seen.cpu_seconds / seen.sent * 1e6, "served/s": seen.finished / seconds,
                    "p99 ms": seen.p99 / 1000, "answered %": 100 * (seen.served + seen.refused) / seen.sent}

        results = in_rounds([subject, *peers], rounds, measure)
    ours = results[subject.name]
    return all([met for peer in peers for met in (
        verdict("requests per total CPU-second", "total µs", results[peer.name], ours, peer.name, 1),
        verdict("served in time", "served/s", ours, results[peer.name], peer.name, 0.975))])
