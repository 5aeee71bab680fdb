"""Mixed traffic and random faults against one gateway, with every answer checked.

The seed fixes what each caller and each kind of fault does next, though not how the threads interleave.
"""

import os
import threading
import time

from .books import Books
from .callers import TRANSPORTS, Caller, follow_jobs
from .calls import FAULTS, KINDS, UPSTREAMS
from .rest import ALLOCATED, MIB, SETTLING, Rest, descriptors, memory, quarters
from .site import NARROW_SLOTS, Site

CALLERS = 20
EVENTS = [*FAULTS, "reload", "overload", "endpoint restart", "store restart", "cached answer", "replay",
          "job succeeded"]
USES = [*KINDS, *TRANSPORTS, *(f"{name} upstream" for name in UPSTREAMS), "pipelining"]
# Of the calls with no fault of their own. The rest meet a dead store, or share a connection that was cut.
LEAST_SERVED = {"all": 0.8} | dict.fromkeys(USES, 0.5)
# A short run on a busy machine goes on for up to this many seconds more, until it has shown enough.
OVERTIME = 45


def shortfalls(books):
    return [f"never happened: {event}" for event in EVENTS if not books.events[event]] + [
        f"too little succeeded: {books.served[use]} of {books.sound[use]} for {use}"
        for use, share in LEAST_SERVED.items() if books.served[use] < max(share * books.sound[use], 10)]


def disturb(site, seconds):
    """Runs the callers and the faults. Returns the gateway's memory each second, and the shortfalls."""
    books, stop = site.books, threading.Event()
    site.callers = [Caller(site, f"c{number}") for number in range(CALLERS)]
    threads = [books.start(caller.call_until, stop) for caller in site.callers]
    threads += [books.start(site.repeat, fault, every, stop) for fault, every in [
        (site.reload, 2), (site.burst, 4), (site.restart_endpoint, 4),
        (site.restart_store, 40)]]
    follower = books.start(follow_jobs, site, lambda: any(thread.is_alive() for thread in threads))
    samples, end = {"resident": [], "allocated": []}, time.monotonic() + seconds
    # Judged as the run ends, since the calls that are still under way could tip a share back.
    while time.monotonic() < end + (OVERTIME if (lacking := shortfalls(books)) else 0) and not books.broken:
        time.sleep(1)
        if books.require(site.gateway.process.poll() is None, "the gateway died"):
            samples["resident"].append(memory(site.gateway))
            samples["allocated"].append(site.gateway.metric(ALLOCATED))
    stop.set()
    for thread in threads:
        thread.join()
    follower.join(0 if books.broken else SETTLING)
    books.require(books.broken or not books.jobs, f"accepted jobs never ended: {list(books.jobs)[:3]}")
    return samples, lacking


def report(site, rest, samples, seconds):
    books, gateway, calls = site.books, site.gateway, site.books.outcomes.total()
    faults = sum(books.events[fault] for fault in FAULTS)
    events = {event: count for event, count in books.events.items() if event not in FAULTS}
    with open(f"/proc/{gateway.process.pid}/stat") as file:
        cpu = sum(map(int, file.read().split()[13:15])) / os.sysconf("SC_CLK_TCK")
    return "\n".join([
        f"{calls:,} calls in {seconds:.0f} s; {books.bytes / MIB:,.0f} MiB of bodies checked",
        f"outcomes: {dict(books.outcomes.most_common())}",
        f"served: {books.served['all']:,} of the {books.sound['all']:,} calls with no fault of their own",
        f"{faults:,} faults of {len(FAULTS)} kinds within calls; also {events}",
        f"writes that reached an upstream: {len(books.executed):,}",
        f"longest wait for an answer: {books.longest:.1f} s",
        *(f"{measure} MiB: {before / MIB:.1f} at the start; by quarter under load "
          f"{[round(median / MIB, 1) for median in quarters(samples[measure])]}; "
          f"at most {max(samples[measure]) / MIB:.1f}; {after / MIB:.1f} at the end"
          for measure, before, after in [("resident", rest.memory, memory(gateway)),
                                         ("allocated", rest.gauges[ALLOCATED], gateway.metric(ALLOCATED))]),
        f"descriptors: {rest.descriptors} at the start, {descriptors(gateway)} at the end",
        f"CPU: the gateway {cpu:.0f} s, the callers and upstreams {time.process_time():.0f} s"])


def run(folder, postgres, seconds, seed):
    """Prints its figures, and returns the promises that were broken."""
    books = Books()
    site = Site(folder, postgres, books, seed)
    try:
        site.gateway.wait_until_listening()
        site.gateway.wait_until_ready()
        rest, began = Rest(site), time.monotonic()
        samples, lacking = disturb(site, seconds)
        elapsed = time.monotonic() - began
        if not books.broken:
            books.broken += lacking
            rest.check_trend(samples)
            rest.await_return()
        peak = site.pools["narrow"][0].peak
        books.require(peak <= NARROW_SLOTS, f"{peak} calls at once under a fleet limit of {NARROW_SLOTS}")
        if site.gateway.process.poll() is None:
            print(report(site, rest, samples, elapsed))
    finally:
        books.over.set()
        for server in site.servers:
            server.dispose()
        books.start(site.gateway.finish).join()
    return books.broken + [fault for server in site.servers for fault in server.faults]
