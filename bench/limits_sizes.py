"""One message or file, ten times as large as its limit."""

import contextlib
import itertools
import os
import subprocess
import time
import zlib
from collections.abc import Callable, Iterable, Iterator

from limits_rig import (ACK, CAP_BYTES, CONTINUATION, END_HEADERS, END_STREAM, GET, GOAWAY, HEADERS, KIB, MIB,
                        NEW_LARGE_FIELD, PREFACE, SAME_FIELD, SETTINGS, Case, Rig, Script, capped, filler,
                        frame, request)

Play = Callable[[Rig], str]
CHUNKED = "Transfer-Encoding: chunked\r\n"
STORE = "store: stopbank.db"
KEYED, JOBS = "upstream: service, idempotency: {shared: true}", "upstream: service, jobs: {}"
AS_JOB, WITH_KEY = "Prefer: respond-async\r\n", "Idempotency-Key: k\r\n"
OK = b"HTTP/1.1 200 OK\r\n"
SMALL_FILE = """listen: 127.0.0.1:0
upstreams: {s: {endpoints: [127.0.0.1:1]}}
routes: [{path: /, upstream: s}]
"""


def sends(head: bytes, size: int = 0, unit: bytes = b"x") -> Play:
    return lambda rig: rig.ask(head, filler(size, unit))


def uploads(size: int, fields: str = "") -> Play:
    """With no length, so that the gateway must count."""
    return sends(request("/", CHUNKED + fields, "POST"), size, b"8000\r\n" + b"x" * 0x8000 + b"\r\n")


def answers(head: bytes, size: int, unit: bytes = b"x") -> Script:
    return lambda: itertools.chain([head], filler(size, unit))


def over_http2(frames: Callable[[], Iterable[bytes]]) -> Play:
    def play(rig: Rig) -> str:
        caller, heard = rig.connect(), b""
        with contextlib.suppress(ConnectionError):
            caller.sendall(PREFACE)
            heard = caller.recv(KIB)
            caller.sendall(frame(SETTINGS, ACK, 0) + b"".join(frames()))
        with contextlib.suppress(ConnectionError):
            while more := caller.recv(64 * KIB):
                heard += more
                while len(heard) >= 9 and len(heard) >= (end := 9 + int.from_bytes(heard[:3], "big")):
                    if heard[3] == GOAWAY:
                        return f"GOAWAY {heard[17:end].decode()}"
                    if b"headers_too_large" in heard[:end]:
                        return "431 headers_too_large"
                    heard = heard[end:]
        return "closed"
    return play


def replay_of_a_large_reply(rig: Rig) -> str:
    write = request("/", WITH_KEY + "Connection: close\r\nContent-Length: 0\r\n", "POST")
    first = rig.connect()
    first.sendall(write)
    while first.recv(MIB):
        pass
    return rig.ask(write)


def uncached(rig: Rig) -> str:
    return f"{rig.ask(request('/zeros/large'))}, and {rig.metric('cache_bytes'):.0f} bytes are cached"


def registry(name: str, expected: str, script: Script, cap: int = CAP_BYTES) -> Case:
    def play(rig: Rig) -> str:
        def error() -> str:
            return str(rig.status()["upstreams"]["found"]["discovery"].get("error") or "")
        rig.began = rig.started
        rig.until(error, "no failure is shown")
        return error().partition(": ")[2]
    return Case(name, expected, play, 5, script=script, cap=cap,
                upstreams='found: {discovery: {consul: {service: s, url: "SCRIPTED"}}}')


def compressed_blanks() -> Iterator[bytes]:
    yield OK + b"Content-Encoding: deflate\r\n\r\n"
    packer = zlib.compressobj(1)
    yield from (packer.compress(piece) for piece in filler(640 * MIB, b" "))


def list_of(count: int, item: bytes) -> Script:
    head = OK + b"X-Consul-Index: 1\r\n\r\n["
    return lambda: itertools.chain([head], filler(count * len(item), item), [b"0]"])


def large_file(rig: Rig, name: str, size: int) -> str:
    """Written in pieces, since a command's peak memory includes that of the process which started it."""
    with open(rig.site.folder / name, "wb") as file:
        file.writelines(filler(size, b"#"))
    return file.name


def refuses_file(text: Callable[[Rig], str] | int, command: str = "check") -> Play:
    """`text` may be just a size."""
    def play(rig: Rig) -> str:
        files = [rig.site.write("small.yaml", SMALL_FILE)] * (command == "simulate")
        files.append(large_file(rig, "large.yaml", text) if isinstance(text, int)
                     else rig.site.write("large.yaml", text(rig)))
        rig.began = time.monotonic()
        with subprocess.Popen(capped(CAP_BYTES, command, *files), stderr=subprocess.PIPE,
                              text=True) as process:
            assert process.stderr
            said = process.stderr.read().partition("\n")[0].replace(f"{rig.site.folder}/", "")
            _, status, usage = os.wait4(process.pid, 0)
        rig.other_peak = usage.ru_maxrss * KIB
        return f"exit {os.waitstatus_to_exitcode(status)}: {said}"
    return play


def reloads(write: Callable[[Rig], str]) -> Play:
    def play(rig: Rig) -> str:
        write(rig)
        rig.began = time.monotonic()
        return rig.ask(request("/reload", "Content-Length: 0\r\n", "POST"), port=rig.admin_port)
    return play


def aliases(_: Rig) -> str:
    return "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(23))


def large_secret(rig: Rig) -> str:
    return SMALL_FILE + f'tenant: {{header: "${{file:{large_file(rig, "secret", 10 * MIB)}}}"}}'


def large_certificate(rig: Rig) -> str:
    listener = f'{{address: "127.0.0.1:0", tls: {{cert: {large_file(rig, "cert", 40 * MIB)}}}}}'
    return SMALL_FILE.replace("127.0.0.1:0", listener)


def scenario(duration: str = "1m", instances: int = 1, streams: int = 1, rate: int = 1) -> Play:
    return refuses_file(lambda _: f"""duration: {duration}
services: {{s: {{instances: {instances}, workers: 1, latency: 1ms}}}}
traffic: [{f"{{route: /, rate: {rate}/s}}, " * streams}]""", "simulate")


TOO_LARGE, LONG_BODY, FAULT = "431 headers_too_large", "413 body_too_large", "exit 2: large.yaml"
CASES = [
    Case("head, 640 KiB", TOO_LARGE, sends(b"GET / HTTP/1.1\r\nX: ", 640 * KIB)),
    Case("target, 640 KiB", TOO_LARGE, sends(b"GET /", 640 * KIB)),
    Case("10,000 fields", TOO_LARGE, sends(request("/", "a:b\r\n" * 10_000))),
    Case("320 connection options", "400 bad_request",
         sends(request("/", f"Connection: {','.join(f'o{n}' for n in range(320))}\r\n"))),
    Case("chunk line, 40 KiB", "400 bad_request", sends(request("/", CHUNKED, "POST") + b"1;", 40 * KIB)),
    Case("trailers, 640 KiB", "400 bad_request",
         sends(request("/", CHUNKED, "POST") + b"0\r\nX: ", 640 * KIB)),
    Case("max_body 1 MiB, 10 MiB", LONG_BODY, uploads(10 * MIB), route="upstream: mute, max_body: 1MiB"),
    Case("buffered request, 2.5 GiB", LONG_BODY, uploads(2560 * MIB), 10, "upstream: service, buffer: true"),
    Case("buffer space 64 MiB, 640 MiB", "503 overloaded", uploads(640 * MIB), 5,
         "upstream: service, buffer: true", top="limits: {max_buffered_bytes: 64MiB}"),
    Case("keyed write, 80 MiB", LONG_BODY, uploads(80 * MIB, WITH_KEY), route=KEYED, top=STORE),
    Case("key, 2,550 characters", "400", sends(request("/", f"Idempotency-Key: {'k' * 2550}\r\n", "POST")),
         route=KEYED, top=STORE),
    Case("kept reply, 10 MiB", "409 reply_not_kept", replay_of_a_large_reply, top=STORE,
         route=KEYED.replace("service", "scripted"), script=answers(OK + b"\r\n", 10 * MIB)),
    Case("job, 80 MiB", LONG_BODY, uploads(80 * MIB, AS_JOB), route=JOBS, top=STORE),
    Case("cached reply, 1 GiB", "200, and 0 bytes", uncached,
         route="upstream: service, fallback: {cache: {shared: true}}"),
    Case("HTTP/2 head, 640 KiB unpacked", TOO_LARGE, over_http2(
        lambda: [frame(HEADERS, END_HEADERS | END_STREAM, 1, GET + NEW_LARGE_FIELD + SAME_FIELD * 160)])),
    Case("HTTP/2 head, 640 KiB of frames", "closed", over_http2(
        lambda: [frame(HEADERS, END_STREAM, 1, GET), *[frame(CONTINUATION, 0, 1, NEW_LARGE_FIELD)] * 160])),
    Case("HTTP/2, 10,000 streams", "GOAWAY", route="upstream: mute", play=over_http2(
        lambda: (frame(HEADERS, END_HEADERS | END_STREAM, 2 * n + 1, GET) for n in range(10_000)))),
    Case("upstream's head, 640 KiB", "502 upstream_failed", sends(request()), route="upstream: scripted",
         script=answers(OK + b"X: ", 640 * KIB)),
    Case("auth reply, 2.5 MiB", "502 upstream_failed", sends(request()),
         script=answers(OK + b"\r\n", 2560 * KIB),
         route="upstream: service, auth: {upstream: scripted, path: /}"),
    registry("registry reply, 640 MiB", "the reply is larger", answers(OK + b"\r\n", 640 * MIB, b" "),
             512 * MIB),
    registry("the same, compressed", "the reply", compressed_blanks),
    registry("registry, 1,000,000 entries", "the reply", list_of(1_000_000, b'{"Service":{"Port":1}},')),
    registry("registry, 60 MiB of tiny values", "the reply", list_of(30 * MIB, b"0,")),
    Case("admin body, 20 MiB", "413", lambda rig: rig.ask(
        request("/reload", f"Content-Length: {20 * MIB}\r\n", "POST"), filler(20 * MIB), rig.admin_port)),
    Case("admin head, 640 KiB", "400",
         lambda rig: rig.ask(b"GET / HTTP/1.1\r\nX: ", filler(640 * KIB), rig.admin_port)),
    Case("file, 40 MiB", FAULT, refuses_file(40 * MIB)),
    Case("file, 40 MiB at a reload", "400", reloads(lambda rig: large_file(rig, "stopbank.yaml", 40 * MIB))),
    Case("file, 2,000,000 values at a reload", "400",
         reloads(lambda rig: rig.site.write("stopbank.yaml", f"a: [{'x,' * 2_000_000}]")), 10),
    Case("file, 6,000,000 values by aliases", FAULT, refuses_file(aliases)),
    Case("file, 10,000 levels", FAULT, refuses_file(lambda _: "a: " + "[" * 10_000 + "]" * 10_000)),
    Case("file, 640 listeners", FAULT,
         refuses_file(lambda _: SMALL_FILE.replace("127.0.0.1:0", f"[{'127.0.0.1:0, ' * 640}]"))),
    Case("secret, 10 MiB", FAULT, refuses_file(large_secret)),
    Case("certificate, 40 MiB", FAULT, refuses_file(large_certificate)),
    Case("scenario, 40 MiB", FAULT, refuses_file(40 * MIB, "simulate")),
    Case("scenario, 70 days", FAULT, scenario(duration="70d")),
    Case("scenario, 10,000 instances", FAULT, scenario(instances=10_000)),
    Case("scenario, 2,000 streams", FAULT, scenario(streams=2000)),
    Case("scenario, 500,000,000 requests", FAULT, scenario(duration="5000s", rate=100_000)),
]
