"""Slow callers never hold a synchronous worker, and what is kept for them is bounded."""

import contextlib
import hashlib
import os
import random
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import MOST_IN_TRANSIT, Client, at_once, chunk, command, eventually, holds_for, program, reply
from harness.http2 import Http2Client

MIB = 1 << 20
LARGE = random.Random(1).randbytes(MOST_IN_TRANSIT + MIB)
APPLICATION = f"""
import hashlib, random
LARGE = random.Random(1).randbytes({len(LARGE)})

def app(request, start_response):
    upload = request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
    body = LARGE if request["PATH_INFO"] == "/large" else hashlib.sha256(upload).hexdigest().encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
"""


def digest(data):
    return hashlib.sha256(data).hexdigest()


def on_disk(gateway):
    return gateway.metric("stopbank_buffered_bytes")


def spill_files(gateway, folder):
    def is_spill(link):
        with contextlib.suppress(FileNotFoundError):  # closed since it was listed
            return link.readlink().is_relative_to(folder)
    return list(filter(is_spill, Path(f"/proc/{gateway.process.pid}/fd").iterdir()))


@pytest.fixture
def gunicorn(tmp_path):
    """The address of one synchronous worker."""
    (tmp_path / "application.py").write_text(APPLICATION)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen([program("gunicorn"), f"--bind=fd://{listener.fileno()}",
                                    "--graceful-timeout=1",
                                    "application:app"], cwd=tmp_path, pass_fds=[listener.fileno()])
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.terminate()
            process.wait()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "spill").mkdir()
    return tmp_path / "spill"


@pytest.fixture
def buffered(launch, folder):
    """buffered(endpoint) starts a gateway that buffers both ways. `prefix` goes before its command."""
    def start(endpoint, route={}, limits={}, prefix=()):
        return launch({
            "limits": {"buffer_folder": str(folder)} | limits, "flags": {"closed": False},
            "upstreams": {"service": {"endpoints": [getattr(endpoint, "address", endpoint)]}},
            "routes": [{"path": "/", "upstream": "service",
                        "buffer": {"request": True, "response": True}} | route],
        }, prefix=prefix)
    return start


@pytest.mark.parametrize("buffer", [True, False])
def test_only_without_a_buffer_does_a_slow_upload_hold_the_worker(gunicorn, buffered, buffer):
    gateway = buffered(gunicorn, route={"buffer": {"request": buffer}})
    gateway.get()
    slow = gateway.begin("POST", headers={"Content-Length": 2 * MIB}, body=LARGE[:MIB])
    eventually(lambda: on_disk(gateway) or gateway.upstream()["slots"])
    time.sleep(0.1)
    assert gateway.get(headers={"X-Timeout-Ms": None if buffer else 300}).status == (200 if buffer else 504)
    slow.send(LARGE[MIB:2 * MIB])
    assert slow.response().text == digest(LARGE[:2 * MIB])


@pytest.mark.parametrize("buffer", [True, False])
def test_only_without_a_buffer_does_a_slow_download_hold_the_worker(gunicorn, buffered, buffer):
    gateway = buffered(gunicorn, route={"buffer": {"response": buffer}})
    slow = gateway.begin(target="/large")
    response = slow.read_head()
    assert gateway.get(headers={"X-Timeout-Ms": None if buffer else 300}).status == (200 if buffer else 504)
    assert digest(slow.read_body(response).body) == digest(LARGE)
    assert slow.get().status == 200


def test_a_chunked_upload_gets_the_length_that_such_servers_need(gunicorn, buffered):
    client = buffered(gunicorn).begin("POST", headers={"Transfer-Encoding": "chunked"})
    client.send(chunk("slow "))
    time.sleep(0.3)
    client.send(chunk("caller") + chunk(""))
    assert client.response().text == digest(b"slow caller")


@pytest.mark.threads
@pytest.mark.parametrize("kind", [Client, Http2Client])
def test_bodies_of_any_size_stay_whole_and_apart(upstream, buffered, kind):
    gateway = buffered(upstream(lambda exchange: exchange.reply(body=exchange.request.body * 2)))
    sizes = [0, 1, 65_537, 131_071, 131_072, 131_073, 262_144, 262_145, 1_000_003, 3 * MIB]

    def echo(number):
        client, body = gateway.connect(kind=kind), LARGE[number:number + sizes[number]]
        return [client.request("POST", body=body).body == body * 2 for _ in range(2)]

    assert at_once(len(sizes), echo) == [[True, True]] * len(sizes)
    eventually(lambda: on_disk(gateway) == 0)


def test_trailers_and_expectations_still_work(upstream, buffered):
    def handle(exchange):
        exchange.begin_chunks()
        exchange.send_chunk(LARGE)
        exchange.end_chunks({"X-Sum": "reply"})

    service = upstream(handle)
    gateway = buffered(service)
    client = gateway.begin("POST", headers={"Transfer-Encoding": "chunked", "Expect": "100-continue"})
    assert client.response().status == 100
    client.send(chunk(LARGE[:MIB]) + b"0\r\nX-Sum: request\r\n\r\n")
    eventually(lambda: gateway.route()["useful"] == 1)
    assert client.response().trailers == [("X-Sum", "reply")]
    assert service.last.trailers == [("X-Sum", "request")]
    assert digest(service.last.body) == digest(LARGE[:MIB])


def test_a_refusal_does_not_wait_for_the_body(upstream, buffered):
    gateway = buffered(upstream(), route={"rate_limit": {"rate": "1/h"}})
    gateway.get()
    assert gateway.request("POST", headers={"Content-Length": MIB}).outcome == "429 rate_limited"


def test_an_upload_may_outlast_the_deadline_but_not_stall(upstream, buffered):
    service = upstream()
    gateway = buffered(service, route={"deadline": "700ms", "idle_timeout": "1500ms"})
    steady, stalled = (gateway.begin("POST", headers={"Content-Length": MIB + 10},
                                     body=LARGE[:MIB]) for _ in "ab")
    for _ in range(10):
        time.sleep(0.1)
        steady.send("x")
    assert (steady.response().outcome, stalled.response().outcome) == ("200", "408 request_timeout")
    assert service.count == 1


def test_a_small_buffered_write_can_be_retried(upstream, buffered):
    service = upstream(lambda exchange: exchange.reply(503 if exchange.number == 1 else 200))
    assert buffered(service, route={"idempotent": True}).post(body=LARGE[:500_000]).outcome == "200"
    assert [digest(request.body) for request in service.requests] == [digest(LARGE[:500_000])] * 2


def test_a_request_past_its_ceiling_is_too_large(upstream, buffered):
    service = upstream()
    gateway = buffered(service, route={"buffer": {"request": "1MiB"}})
    assert gateway.post(body=LARGE[:MIB]).outcome == "200"
    assert gateway.request("POST", headers={"Content-Length": MIB + 1}).outcome == "413 body_too_large"
    client = gateway.begin("POST", headers={"Transfer-Encoding": "chunked"})
    client.send(chunk(LARGE[:MIB + 1]))
    assert client.response().outcome == "413 body_too_large" and service.count == 1


@pytest.mark.threads
def test_the_total_is_bounded_and_a_caller_who_leaves_gives_back_its_part(upstream, buffered, folder):
    service = upstream()
    gateway = buffered(service, limits={"max_buffered_bytes": "1MiB"})
    holder = gateway.begin("POST", headers={"Content-Length": 2 * MIB}, body=LARGE[:MIB])
    eventually(lambda: on_disk(gateway) > 0.8 * MIB)
    [file] = eventually(lambda: spill_files(gateway, folder))
    eventually(lambda: file.stat().st_size)
    assert (file.stat().st_nlink, file.stat().st_mode & 0o777, os.listdir(folder)) == (0, 0o600, [])
    gateway.reload()
    response = gateway.post(body=LARGE[:MIB])
    assert (response.outcome, service.count) == ("503 overloaded", 0) and "Retry-After" in response
    assert gateway.post(body="small").outcome == "200"
    holder.close()
    eventually(lambda: on_disk(gateway) == 0 and not spill_files(gateway, folder))
    assert gateway.post(body=LARGE[:MIB]).outcome == "200"


FULL_DISK = {"prefix": ["prlimit", f"--fsize={MIB + 1000}"]}


def test_a_full_disk_refuses_a_request_and_sends_none_of_it(upstream, buffered):
    service = upstream(read_bodies=False)
    gateway = buffered(service, **FULL_DISK)
    response = gateway.post(body=LARGE[:2 * MIB])
    assert (response.outcome, service.count) == ("503 overloaded", 0)
    assert "too large" in response.json["detail"]
    assert gateway.metric("stopbank_buffer_failures_total") > 0


@pytest.mark.parametrize("tight", [
    {"route": {"buffer": {"response": "1MiB"}}}, {"limits": {"max_buffered_bytes": "1MiB"}}, FULL_DISK,
], ids=["its own ceiling", "the total", "a full disk"])
def test_with_no_room_a_reply_waits_for_its_caller_and_loses_nothing(upstream, buffered, tight):
    gateway = buffered(upstream(reply(body=LARGE)), **tight)
    client = gateway.begin()
    eventually(lambda: on_disk(gateway) >= MIB)
    holds_for(0.2, lambda: on_disk(gateway) < 1.5 * MIB and gateway.upstream()["slots"] == 1)
    assert digest(client.response().body) == digest(LARGE)


def test_a_reply_is_not_delayed_and_one_cut_short_is_not_ended(upstream, buffered):
    def handle(exchange):
        exchange.begin_chunks()
        exchange.send_chunk("first")
        eventually(lambda: seen)
        exchange.send_chunk(LARGE)
        exchange.close()

    seen = []
    client = buffered(upstream(handle)).begin()
    seen += [client.read_head().status, client.read_chunk()]
    time.sleep(0.3)
    assert seen == [200, b"first"] and not client.read_to_end().endswith(b"\r\n0\r\n\r\n")


def test_a_caller_who_never_reads_is_given_up(upstream, buffered):
    gateway = buffered(upstream(reply(body=LARGE)), route={"idle_timeout": "500ms"})
    client = gateway.begin()
    eventually(lambda: gateway.route()["requests"] == 1 and on_disk(gateway) == 0)
    assert len(client.read_to_end()) < len(LARGE)


@pytest.mark.threads
def test_a_drain_finishes_a_buffered_reply_and_its_end_abandons_the_rest(upstream, buffered):
    gateway = buffered(upstream(reply(body=LARGE)))
    gateway.reload(gateway.config | {"drain": {"grace": "3s"}})
    reader, _ = gateway.begin(), gateway.begin()
    gateway.begin("POST", headers={"Content-Length": 2 * MIB}, body=LARGE[:MIB])
    eventually(lambda: gateway.route()["useful"] == 2)
    gateway.terminate()
    assert digest(reader.response().body) == digest(LARGE)
    gateway.wait_for_exit()


def test_conversations_are_not_buffered(upstream, buffered):
    service = upstream(lambda exchange: (exchange.begin_chunks(), exchange.wire.read_to_end()),
                       read_bodies=False)
    stream = buffered(service).connect(kind=Http2Client).open("POST",
                                                              headers={"Content-Type": "application/grpc"})
    stream.send(bytes(5))
    assert stream.read_head().status == 200


@pytest.mark.parametrize("route, limits, named", [
    ({}, {"buffer_folder": "/no/such/folder"}, "/no/such/folder"), ({"streaming": True}, {}, "streaming"),
    ({"max_body": "1GiB"}, {}, "max_body"), ({"buffer": {"request": "maybe"}}, {}, "buffer.request"),
])
def test_check_explains_a_buffer_that_cannot_work(upstream, buffered, route, limits, named):
    gateway = buffered(upstream())
    gateway.write(gateway.config | {"limits": limits or None,
                                    "routes": [gateway.config["routes"][0] | route]})
    result = command("check", gateway.file)
    assert result.returncode == 2 and named in result.stderr
