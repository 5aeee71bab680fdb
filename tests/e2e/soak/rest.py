"""What the gateway holds, and its return to rest."""

import itertools
import os
import re
import statistics
import time
from pathlib import Path

from .calls import KINDS, UPSTREAMS, Call
from .site import CACHE_BYTES

MIB = 1 << 20
ALLOCATED = "stopbank_memory_bytes"
# Every other gauge must come back to the value that it had at the start.
GAUGES_THAT_MOVE = {
    "stopbank_config_generation": float("inf"),
    "stopbank_discovery_age_seconds": float("inf"),
    "stopbank_cache_bytes": CACHE_BYTES,
    "stopbank_lag_seconds": 0.01,
    "stopbank_store_queue_depth": 0,
    "stopbank_memory_allowed_bytes": float("inf"),
    ALLOCATED: 8 * MIB,  # with the caches
}
SETTLING = 60  # seconds, at most
# What pools, caches and the allocator may keep once they have been used.
KEPT_MEMORY = 24 * MIB
# Of the median under load, from the second quarter of a run to the last.
GROWTH = {"resident": 4 * MIB, "allocated": MIB}
SHORTEST_TREND = 240  # samples; the first minute is the pools filling


def descriptors(gateway):
    """The fewest of a few looks, since the gateway may still be closing an admin connection."""
    counts = []
    for _ in range(5):
        counts.append(len(os.listdir(f"/proc/{gateway.process.pid}/fd")))
        time.sleep(0.01)
    return min(counts)


def memory(gateway):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024


def is_sanitized(gateway):
    """A sanitizer keeps freed memory, and looks for leaks itself at the exit."""
    return bool(re.search(r"lib[at]san", Path(f"/proc/{gateway.process.pid}/maps").read_text()))


def gauges(gateway):
    page = gateway.admin("GET", "/metrics").text
    names = set(re.findall(r"^# TYPE (\w+) gauge", page, re.MULTILINE))
    samples = re.findall(r"^(\w+)(\{.*\}|) (\S+)$", page, re.MULTILINE)
    return {name + labels: float(value) for name, labels, value in samples if name in names}


def quarters(samples):
    size = len(samples) // 4
    return [statistics.median(samples[number * size:][:size]) for number in range(4 if size else 0)]


class Rest:
    """Made while the gateway is at rest, before any call."""

    def __init__(self, site):
        self.site, self.gateway = site, site.gateway
        time.sleep(0.5)
        self.gauges, self.memory = gauges(self.gateway), memory(self.gateway)
        self.descriptors = descriptors(self.gateway)

    def await_return(self):
        self.gateway.reload(self.site.config(0))
        give_up = time.monotonic() + SETTLING
        while (unrest := self._unrest()) and time.monotonic() < give_up:
            self._act_as_operator()
            # Breakers, ejections and the adaptive limit are undone by healthy traffic, not by time alone.
            if any(re.match(r"stopbank_(breaker_state|endpoints|limit)\b", each) for each in unrest):
                targets = itertools.product(KINDS, UPSTREAMS)
                self.site.ask(*[Call("calm", "read", f"/{kind}/{upstream}") for kind, upstream in targets],
                              Call("calm", "burst", "/burst/narrow"))
            time.sleep(0.2)
        self.site.books.require(not unrest, f"not at rest after {SETTLING} s: {unrest}")

    def check_trend(self, samples):
        for measure, series in samples.items():
            if len(series) >= SHORTEST_TREND and not is_sanitized(self.gateway):
                _, early, _, late = quarters(series)
                self.site.books.require(late - early <= GROWTH[measure],
                                        f"{measure} memory grew from {early:,.0f} to {late:,.0f} bytes")

    def _unrest(self):
        found, now = [], gauges(self.gateway)
        for series in now.keys() | self.gauges.keys():
            value, before = now.get(series, 0), self.gauges.get(series, 0)
            most = GAUGES_THAT_MOVE.get(series.partition("{")[0])
            if value != before if most is None else value > most:
                found.append(f"{series} is {value}, and was {before}")
        if (held := descriptors(self.gateway)) > self.descriptors:
            found.append(f"{held} descriptors, from {self.descriptors}")
        if (held := memory(self.gateway)) > self.memory + KEPT_MEMORY and not is_sanitized(self.gateway):
            found.append(f"{held:,} bytes of memory, from {self.memory:,}")
        return found

    def _act_as_operator(self):
        """Unknown outcomes wait for one."""
        admin = self.gateway.admin
        for job in admin("GET", "/jobs?state=unknown&limit=1000").json.get("jobs", []):
            admin("POST", f"/jobs/{job['id']}/cancel", body="")
        for key in admin("GET", "/keys?limit=1000").json.get("keys", []):
            admin("POST", f"/keys/{key['id']}", body='{"executed": true}')
