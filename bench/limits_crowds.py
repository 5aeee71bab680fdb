"""Many requests, each of them legal, that together pass a limit or several times the memory cap."""

import contextlib
import select
import socket
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable

from limits_rig import (DATA, END_HEADERS, END_STREAM, GET, HEADERS, KIB, MIB, NEW_LARGE_FIELD, PATIENCE,
                        POST, PREFACE, SAME_FIELD, Case, Rig, frame, meanwhile, outcome, request)
from limits_sizes import AS_JOB, JOBS, KEYED, STORE, Play
from processes import Invalid
from proxies import MOST_CONNECTIONS, program

CROWD = min(8000, MOST_CONNECTIONS)
STREAMS = range(1, 2000, 2)


def push(caller: socket.socket, message: bytes) -> None:
    with contextlib.suppress(ConnectionError):
        caller.sendall(message)


def noting_when(rig: Rig, condition: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
    def watch(over: threading.Event) -> None:
        with contextlib.suppress(Invalid, OSError):
            rig.until(lambda: condition() or over.wait(0.05), "")
            if condition():
                rig.note_refusal()

    return meanwhile(watch)


def hoards(count: int, message: Callable[[int], bytes], opening: bytes = b"") -> Play:
    """All connect and send the `opening` first, so that refusing newcomers is not enough."""
    def play(rig: Rig) -> str:
        def shed() -> float:
            return rig.metric('shortage_refusals_total{resource="memory"') + rig.metric("connections_shed")

        callers = [rig.connect() for _ in range(count)]
        for caller in callers:
            push(caller, opening)
        rig.began = time.monotonic()
        with noting_when(rig, shed):
            for number, caller in enumerate(callers):
                push(caller, message(number))
            rig.until(shed, "nothing was shed")
        rig.until(lambda: "short of memory" in rig.log, "the log does not name the cause")
        return (f"short of memory: {rig.metric('shortage_refusals_total'):.0f} refused, "
                f"{rig.metric('connections_shed'):.0f} closed")
    return play


def each_asks(count: int, message: bytes, port: Callable[[Rig], int] = lambda _: 0) -> Play:
    """Gives the commonest answer of those that come at once."""
    def play(rig: Rig) -> str:
        answered = select.poll()
        for _ in range(count):
            push(caller := rig.connect(port(rig)), message)
            answered.register(caller, select.POLLIN)
            if not rig.refused_at and answered.poll(0):
                rig.note_refusal()
        ready = {descriptor for descriptor, _ in answered.poll(PATIENCE * 1000)}
        seen = Counter(outcome(caller.recv(KIB)) for caller in rig.held if caller.fileno() in ready)
        return ", ".join(f"{answer} ({times})" for answer, times in seen.most_common())
    return play


def in_turn(count: int, message: Callable[[int], bytes], measure: str, most: float) -> Play:
    """Pipelined on one connection, until a table has had to forget."""
    def play(rig: Rig) -> str:
        def send() -> None:
            for first in range(0, count, 1000):
                push(caller, b"".join(map(message, range(first, min(first + 1000, count)))))
            push(caller, request("/ok", "Connection: close\r\n"))

        with socket.create_connection(("127.0.0.1", rig.site.port), PATIENCE) as caller:
            threading.Thread(target=send, daemon=True).start()
            while caller.recv(MIB):
                pass
        held = rig.metric(measure) / MIB
        return f"{'bounded' if 0 < held <= most else 'unbounded'}: {held:.0f} MiB"
    return play


def queued(rig: Rig) -> str:
    with noting_when(rig, lambda: rig.status()["routes"]["/"]["refused"]):
        subprocess.run([program("h2load"), "-n100000", "-c100", "-m1000", "-T3", rig.site.url],
                       capture_output=True, timeout=PATIENCE)
    refused = Counter(rig.status()["routes"]["/"]["refused"])
    return ", ".join(f"{reason} ({times})" for reason, times in refused.most_common(2))


def connections(port: Callable[[Rig], int], count: int) -> Play:
    def play(rig: Rig) -> str:
        for _ in range(count):
            rig.connect(port(rig))
        return f"{rig.ask(request('/healthz'), port=port(rig))} for a newcomer, once idle ones have made way"
    return play


def jobs_until_full(rig: Rig) -> str:
    job = request("/", f"{AS_JOB}Content-Length: {MIB}\r\n", "POST") + bytes(MIB)
    return next((seen for seen in (rig.ask(job) for _ in range(160)) if seen != "202"), "all were accepted")


def partial(size: int, fields: str = "") -> bytes:
    return request("/", f"{fields}Content-Length: {size + 1}\r\n", "POST") + bytes(size)


def heads(first: bytes, flags: int = END_STREAM, large_fields: int = 0) -> bytes:
    """A thousand streams."""
    def block(stream: int) -> bytes:
        return first + (NEW_LARGE_FIELD if stream == 1 else b"") + SAME_FIELD * large_fields
    return b"".join(frame(HEADERS, END_HEADERS | flags, stream, block(stream)) for stream in STREAMS)


def bodies(_: int) -> bytes:
    return b"".join(frame(DATA, 0, stream, bytes(15_000)) * 4 for stream in STREAMS)


SHORT, ONE_SLOT, MUTE = "short of memory", "concurrency: {max: 1}", "upstream: mute"
LENGTH = b"\x0f\x0d\x0560001"  # in HPACK, as is the next
GET_LARGE = b"\x82\x86\x04\x0c/zeros/large\x01\x01a"
CASES = [
    Case("queue, 100,000 requests", "queue_full", queued, 5, MUTE, ONE_SLOT),
    Case("queue, 480 MiB", "503 queue_full", each_asks(CROWD, partial(60_000) + b"x"), 5, MUTE, ONE_SLOT,
         cap=512 * MIB),
    Case("max_streams 500, 5,000", "503 overloaded", each_asks(5000, request()), 5,
         f"{MUTE}, streaming: true", "max_streams: 500"),
    Case("max_connections 400, 4,000", "200", connections(lambda rig: rig.site.port, 4000), 15,
         top="limits: {max_connections: 400}"),
    Case("admin, 1,280 connections", "200", connections(lambda rig: rig.admin_port, 1280), 15),
    Case("backlog 16 MiB, 160 MiB", "503 backlog_full", jobs_until_full, 5, top=STORE,
         route=JOBS.replace("service", "mute").replace("{}", "{max_bytes: 16MiB}")),
    Case("cache, 640 MiB", "bounded",
         in_turn(1280, lambda n: request(f"/zeros/page?{n}"), "cache_bytes", 64), 20,
         "upstream: service, fallback: {cache: {shared: true}}"),
    Case("1,310,720 tenants", "bounded",
         in_turn(1_310_720, lambda n: request("/", f"X-Tenant: {n}\r\n"), "memory_bytes", 16), 60,
         "upstream: service, rate_limit: [{rate: 1/h, per: tenant}, {rate: 1000/s}]",
         top="tenant: {header: X-Tenant}"),
    Case(f"{CROWD:,} partial heads of 60 KB", SHORT, hoards(CROWD, lambda _: b"GET /" + b"x" * 60_000), 5),
    Case(f"{CROWD:,} partial bodies of 60 KB", SHORT,
         hoards(CROWD, lambda _: bytes(60_000), partial(60_000)[:-60_000]), 5),
    Case("4,000 slow readers", SHORT, hoards(4000, lambda _: request("/zeros/large")), 10),
    Case("100 keyed writes of 8 MB", SHORT,
         hoards(100, lambda n: partial(8_000_000, f"Idempotency-Key: {n}\r\n")), 5, KEYED, top=STORE),
    Case("HTTP/2, 10,000 bodies of 60 KB", SHORT, hoards(10, bodies, PREFACE + heads(POST + LENGTH, 0)),
         5, MUTE),
    Case("HTTP/2, 50,000 heads of 56 KB", SHORT,
         hoards(50, lambda _: heads(GET, large_fields=14), PREFACE), 5, MUTE,
         ONE_SLOT + ", queue: {max_bytes: 4GiB}"),
    Case("HTTP/2, 4,000 slow readers", SHORT, hoards(4, lambda _: heads(GET_LARGE), PREFACE), 10),
]
