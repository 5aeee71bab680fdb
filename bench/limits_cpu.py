"""A worker that is saturated or stopped, before an upstream that is healthy and quick throughout."""

import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from limits_rig import MIB, PATIENCE, Case, Rig, meanwhile
from limits_sizes import Play
from processes import cores, pinned
from proxies import MOST_CONNECTIONS, program

SECONDS = 8
Load = Callable[[Rig], list[str]]


def duty_cycle(rig: Rig, running: float, stopped: float) -> AbstractContextManager[None]:
    """As a container's CPU quota would."""
    def cycle(over: threading.Event) -> None:
        while stopped and not over.wait(running):
            rig.process.send_signal(signal.SIGSTOP)
            over.wait(stopped)
            rig.process.send_signal(signal.SIGCONT)

    return meanwhile(cycle)


def closed_loop(connections: int) -> Load:
    return lambda rig: [program("wrk"), "-t1", f"-c{connections}", f"-d{SECONDS}", rig.site.url]


def open_loop(rate: int, connections: int, streams: int = 1000) -> Load:
    return lambda rig: [program("h2load"), f"-c{connections}", f"-m{streams}", f"--rps={rate / connections}",
                        f"-D{SECONDS}", rig.site.url]


def signs_of_blame(rig: Rig) -> Iterator[str]:
    status = rig.status()
    upstream = status["upstreams"]["service"]
    yield from (f"endpoint {one['state']}" for one in upstream["endpoints"] if one["state"] != "up")
    if status["routes"]["/"]["breaker"] != "closed":
        yield "breaker"
    if "upstream service" in status["explanation"] + rig.log:
        yield "explanation or log"
    if rig.metric("attempts_per_request_sum") > 1.001 * rig.metric("attempts_per_request_count") + 100:
        yield "retries"


def under(load: Load, running: float = 0, stopped: float = 0) -> Play:
    def play(rig: Rig) -> str:
        for thread in os.listdir(f"/proc/{rig.process.pid}/task"):
            os.sched_setaffinity(int(thread), {cores()[0]})
        blame: set[str] = set()
        explanations: Counter[str] = Counter()
        with (duty_cycle(rig, running, stopped),
              subprocess.Popen(pinned(cores()[1], load(rig)), stdout=subprocess.DEVNULL) as callers):
            while callers.poll() is None and time.monotonic() < rig.began + SECONDS + PATIENCE:
                time.sleep(0.5)
                blame.update(signs_of_blame(rig))
                explanations.update(re.findall("gateway itself is short of CPU", rig.status()["explanation"]))
            callers.kill()
        route = rig.status()["routes"]["/"]
        served, refused = route["outcomes"].get("useful", 0), +Counter(route["refused"])
        late = refused["deadline_exceeded"]
        verdict = (f"blames the upstream ({', '.join(sorted(blame))})" if blame
                   else "serves nothing" if not served
                   else "serves all" if not refused
                   else "is late" if late > served / 10
                   else "sheds" if explanations else "refuses without saying why")
        return f"{verdict}: {served / SECONDS:,.0f}/s served; refused {dict(refused) or 'none'}"
    return play


def case(name: str, expected: str, play: Play, route: str, service: str = "") -> Case:
    return Case(name, expected, play, SECONDS + PATIENCE, f"upstream: service, {route}", service, workers=1,
                cap=1024 * MIB)


WARY = ("health_check: {path: /, every: 100ms, timeout: 200ms, fall: 1}, connect_timeout: 200ms, "
        "breaker: {window: 10, min_calls: 5, slow_call: 200ms}")
CASES = [
    case("saturated by 256 connections", "serves all", under(closed_loop(256)), "deadline: 1s"),
    case(f"saturated by {MOST_CONNECTIONS:,} connections", "serves all",
         under(closed_loop(MOST_CONNECTIONS)), "deadline: 5s"),
    case("stalls of 500 ms", "serves all", under(closed_loop(256), 1, 0.5),
         "deadline: 2s, attempt_timeout: 300ms", WARY),
    case("a tenth of a core, 500/s", "serves all", under(open_loop(500, 10), 0.01, 0.09), "deadline: 1s"),
    case("a tenth of a core, 20,000/s", "sheds", under(open_loop(20_000, 20), 0.01, 0.09), "deadline: 1s"),
]
