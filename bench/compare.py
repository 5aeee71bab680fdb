"""Plays one case: each contestant in turn, round after round, so that a drifting machine favours none."""

import http.client
import json
import subprocess
from dataclasses import dataclass
from statistics import median

from cases import Case, Contestant
from processes import Invalid, cores, cpu_seconds, new_site, pinned, running
from proxies import REPLY_BYTES, Site, nginx_upstream, program

CONNECTIONS = 256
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
               "-s", site.write("load.lua", REPORT + in_turn), f"http://127.0.0.1:{site.port}{case.paths[0]}"]
    output = subprocess.run(pinned(cores()[1], command), capture_output=True, text=True, check=True).stdout
    return list(json.loads(output.splitlines()[-1]))


def measure(case: Case, contestant: Contestant, site: Site, seconds: int) -> Cost:
    with running(contestant.command(site), cores()[0], site.port) as pid:
        wrk(case, site, WARM_UP_SECONDS)
        before = cpu_seconds(pid)
        replies, size, failures, broken = wrk(case, site, seconds)
        user, total = (end - start for start, end in zip(before, cpu_seconds(pid)))
        status = status_of(site, case.paths[-1])
    serving = contestant.status == 200
    if (not replies or broken or status != contestant.status or failures != (0 if serving else replies)
            or serving and size < replies * REPLY_BYTES):
        raise Invalid(f"{contestant.name} should answer {contestant.status}, but gave {replies} replies "
                      f"({size} bytes, {failures} error statuses), {broken} socket errors, and then {status}")
    if not user:
        raise Invalid(f"{contestant.name} used too little CPU to measure: run for longer")
    return Cost(user / replies * 1e6, total / replies * 1e6, replies / seconds)


def verdict(kind: str, subject: list[float], peers: dict[str, list[float]], target: float | None) -> bool:
    """Ratios are taken within each round. The target applies beside the peer that comes closest."""
    ratios = {name: [theirs / ours for ours, theirs in zip(subject, costs)] for name, costs in peers.items()}
    met = target is None or all(median(r) >= target for r in ratios.values())
    shown = ", ".join(f"{median(r):.2f}x {name} ({min(r):.2f}-{max(r):.2f})" for name, r in ratios.items())
    wanted = "" if target is None else f"; target {target:.2f}x {'met' if met else 'MISSED'}"
    print(f"  requests per {kind} CPU-second: {shown}{wanted}")
    return met


def compare(case: Case, rounds: int, seconds: int) -> bool:
    contestants = [case.subject, *case.peers]
    costs: dict[str, list[Cost]] = {contestant.name: [] for contestant in contestants}
    with new_site() as site, running(nginx_upstream(site, case.endpoints), cores()[1], site.upstream_port):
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
    subject = costs.pop(case.subject.name)
    return all([
        verdict(kind, [getattr(cost, kind) for cost in subject],
                {name: [getattr(cost, kind) for cost in runs] for name, runs in costs.items()}, target)
        for kind, target in (("total", case.total_target), ("user", case.user_target))])
