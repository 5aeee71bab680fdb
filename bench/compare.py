"""Plays one case: each contestant in turn, round after round, so that a drifting machine favours none."""

import http.client
import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

from cases import Case, Contestant
from processes import Invalid, cores, cpu_seconds, new_site, pinned, running
from proxies import CIPHER, REPLY_BYTES, Protocols, Site, program, upstream

CONNECTIONS = 256
STREAMS = 16  # on each connection of HTTP/2, so that as many requests are in flight
WARM_UP_SECONDS = 1

REPORT = """
function done(summary)
  local e = summary.errors
  print(string.format("[%d, %d, %d, %d]", summary.requests, summary.bytes, e.status,
                      e.connect + e.read + e.write + e.timeout))
end
"""
IN_TURN = """
local paths, requests, turn = {%s}, {}, 0
function init() for n, path in ipairs(paths) do requests[n] = wrk.format(nil, path) end end
function request() turn = turn %% #requests + 1; return requests[turn] end
"""


@dataclass(frozen=True)
class Cost:
    """CPU microseconds for each request."""

    user: float
    total: float
    per_second: float


def status_of(site: Site, path: str) -> int:
    connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=10)
    connection.request("GET", path)
    status = connection.getresponse().status
    connection.close()
    return status


def wrk(case: Case, site: Site, seconds: int) -> list[int]:
    """Counts of replies, their bytes, error statuses and socket errors."""
    in_turn = IN_TURN % ", ".join(map(json.dumps, case.paths)) if len(case.paths) > 1 else ""
    command = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s",
               "-s", site.write("load.lua", REPORT + in_turn), site.url + case.paths[0]]
    output = subprocess.run(pinned(cores()[1], command), capture_output=True, text=True, check=True).stdout
    return list(json.loads(output.splitlines()[-1]))


def h2load(site: Site, seconds: int) -> list[int]:
    """The same counts. Any status but 2xx is an error."""
    shape = [f"-c{CONNECTIONS // STREAMS}", f"-m{STREAMS}"]
    command = [program("h2load"), f"-D{seconds}", f"--tls13-ciphers={CIPHER}",
               *(shape if site.protocols.http2_in else ["--h1", f"-c{CONNECTIONS}"]), site.url]
    output = subprocess.run(pinned(cores()[1], command), capture_output=True, text=True, check=True,
                            timeout=seconds + 30).stdout
    protocol = ("h2" if site.protocols.tls_in else "h2c") if site.protocols.http2_in else "http/1.1"
    if f"protocol: {protocol}\n" not in output or site.protocols.tls_in and f"Cipher: {CIPHER}" not in output:
        raise Invalid(f"another protocol or cipher was agreed: {output}")

    def count(pattern: str) -> int:
        return int(re.findall(pattern, output)[0])

    return [count(r"(\d+) done"), count(r"\((\d+)\) total"),
            sum(count(rf"(\d+) {n}xx") for n in (3, 4, 5)), count(r"(\d+) errored")]


def measure(case: Case, contestant: Contestant, site: Site, seconds: int) -> Cost:
    plain = case.protocols == Protocols()
    load: Callable[[Site, int], list[int]] = h2load
    if plain:
        load = partial(wrk, case)
    with running(contestant.command(site), cores()[0], site.port) as pid:
        load(site, WARM_UP_SECONDS)
        before = cpu_seconds(pid)
        replies, size, failures, broken = load(site, seconds)
        user, total = (end - start for start, end in zip(before, cpu_seconds(pid)))
        status = status_of(site, case.paths[-1]) if plain else 200
    serving = contestant.status == 200
    if (not replies or broken or status != contestant.status or failures != (0 if serving else replies)
            or serving and size < replies * REPLY_BYTES):
        raise Invalid(f"{contestant.name} should answer {contestant.status}, but gave {replies} replies "
                      f"({size} bytes, {failures} error statuses), {broken} socket errors, and then {status}")
    if not user:
        raise Invalid(f"{contestant.name} used too little CPU to measure: run for longer")
    return Cost(user / replies * 1e6, total / replies * 1e6, replies / seconds)


def verdict(kind: str, ours: list[Cost], peer: str, theirs: list[Cost], target: float | None) -> bool:
    """Ratios are taken within each round."""
    ratios: list[float] = [getattr(their, kind) / getattr(our, kind) for our, their in zip(ours, theirs)]
    met = target is None or median(ratios) >= target
    wanted = "" if target is None else f"; target {target:.2f}x {'met' if met else 'MISSED'}"
    print(f"  requests per {kind} CPU-second: {median(ratios):.2f}x {peer} "
          f"({min(ratios):.2f}-{max(ratios):.2f}){wanted}")
    return met


def compare(case: Case, rounds: int, seconds: int) -> bool:
    contestants = [case.subject, *case.peers]
    costs: dict[str, list[Cost]] = {contestant.name: [] for contestant in contestants}
    with (new_site(case.protocols) as site,
          running(upstream(site, case.endpoints), cores()[1], site.upstream_port)):
        for number in range(rounds):
            first = number % len(contestants)
            for contestant in contestants[first:] + contestants[:first]:
                costs[contestant.name].append(measure(case, contestant, site, seconds))
            print(f"  round {number + 1}: " + ", ".join(
                f"{name} {runs[-1].total:.2f} ({runs[-1].user:.2f} user)" for name, runs in costs.items()))
    print(f"  {'medians':12}{'total µs':>10}{'user µs':>10}{'requests/s':>12}")
    for name, runs in costs.items():
        print(f"  {name:12}{median(c.total for c in runs):10.2f}{median(c.user for c in runs):10.2f}"
              f"{median(c.per_second for c in runs):12.0f}")
    return all([
        verdict(kind, costs[case.subject.name], peer.name, costs[peer.name], target) for peer in case.peers
        for kind, target in (("total", peer.total_target or case.total_target), ("user", case.user_target))])
