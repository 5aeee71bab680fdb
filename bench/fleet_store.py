"""A private PostgreSQL for the fleet's benchmarks. As a program: its load under simulated replicas."""

import atexit
import functools
import importlib
import subprocess
import sys
from typing import Any

from processes import cpu_seconds
from proxies import ROOT, Site, stopbank

SECONDS = 8


@functools.cache
def harness() -> Any:
    sys.path.append(str(ROOT / "tests/e2e"))
    return importlib.import_module("harness")


@functools.cache
def postgres() -> Any:
    server = harness().Postgres()
    atexit.register(server.dispose)
    return server


def limited(site: Site, scope: str) -> list[str]:
    """A concurrency limit and a rate limit, both too high to refuse anything."""
    fleet = f"store: {postgres().new_store()}\nfleet: {{name: bench}}" if scope == "fleet" else ""
    return stopbank(site, top=fleet, keys=f"concurrency: {{max: 1000, scope: {scope}}}, "
                                          f"rate_limit: {{rate: 10000000/s, scope: {scope}}}")


def counters(store: str) -> tuple[float, float]:
    log_bytes = harness().sql(store, "SELECT pg_current_wal_lsn() - '0/0'")
    return cpu_seconds(postgres().process.pid)[1], float(log_bytes)


def measure(replicas: int) -> bool:
    store = postgres().new_store()
    command = [str(ROOT / "build/fleet_load"), store, str(replicas), str(SECONDS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as load:
        assert load.stdout
        ready = load.stdout.readline() == "ready\n"
        before = counters(store)
        renewals, lapses = map(int, load.stdout.readline().split())
        cpu, log_bytes = ((end - start) / SECONDS for start, end in zip(before, counters(store)))
    print(f"{replicas:8}{renewals:12}{cpu:11.0%}{log_bytes / 1000:12.0f}{lapses:8}")
    return ready and not lapses


if __name__ == "__main__":
    print(f"{'replicas':8}{'renewals/s':>12}{'of a core':>11}{'WAL kB/s':>12}{'lapses':>8}")
    sys.exit(0 if all([measure(replicas) for replicas in (20, 200, 1000)]) else 1)
