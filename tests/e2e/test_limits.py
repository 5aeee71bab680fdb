"""Callers cannot hold or use up more than the stated limits."""

import contextlib
import os
import time
from pathlib import Path

import pytest

from harness import BINARY, Gate, Stopwatch, chunk, eventually, slow


@pytest.mark.parametrize("target, headers", [
    ("/", {"X-Large": "x" * 70_000}),
    ("/", {f"X-{n}": "x" * 60 for n in range(1200)}),
    ("/" + "x" * 70_000, {}),
], ids=["one field", "many fields", "the target"])
def test_a_head_past_64_kib_is_refused(upstream, serve, target, headers):
    client = serve(upstream()).connect()
    assert client.get(headers={"X-Large": "x" * 60_000}).status == 200
    assert client.get(target, headers).outcome == "431 headers_too_large"
    assert client.closed_by_peer()


def test_the_head_limit_can_be_set_and_does_not_wait_for_the_end(upstream, serve):
    client = serve(upstream(), limits={"max_header_bytes": "4KiB"}).connect()
    client.send("GET / HTTP/1.1\r\nX-Large: " + "x" * 5000)
    assert client.response().outcome == "431 headers_too_large"


@pytest.mark.parametrize("endless", ["0\r\nX-Trailer: ", "1;extension="])
def test_trailers_and_chunk_extensions_are_bounded(upstream, serve, endless):
    client = serve(upstream()).begin("POST", headers={"Transfer-Encoding": "chunked"})
    client.send(endless + "x" * 200_000)
    assert client.response().status in (400, 413, 431)


def test_a_head_sent_drop_by_drop_times_out(upstream, serve):
    client, watch = serve(upstream(), limits={"header_timeout": "500ms"}).connect(), Stopwatch()
    client.send("GET / HTTP/1.1\r\nX-Slow: ")
    while not client.readable(within=0.05):
        assert watch.seconds < 8
        client.send("x")
    assert client.response().outcome == "408 request_timeout"
    assert watch.seconds > 0.4


def test_a_connection_that_never_speaks_is_closed(upstream, serve):
    client = serve(upstream(), limits={"header_timeout": "300ms"}).connect()
    assert client.read_to_end()[:12] in (b"", b"HTTP/1.1 408")


def test_an_idle_connection_is_closed_but_a_waiting_one_is_not(upstream, serve):
    client = serve(upstream(slow(1.2)), limits={"keep_alive": "500ms", "header_timeout": "1s"}).connect()
    assert client.get().status == 200
    assert client.closed_by_peer()


def test_a_body_may_fill_its_limit_but_not_pass_it(upstream, serve):
    service = upstream()
    gateway = serve(service, route={"max_body": "1KiB"})
    assert gateway.post(body="x" * 1024).status == 200
    assert gateway.request("POST", headers={"Content-Length": 1025}).outcome == "413 body_too_large"
    client = gateway.begin("POST", headers={"Transfer-Encoding": "chunked"})
    client.send(chunk("x" * 1000) + chunk("x" * 25) + chunk(""))
    assert client.response().outcome == "413 body_too_large"
    assert service.count == 1


@pytest.mark.threads
def test_connections_are_bounded_across_workers(upstream, serve):
    service = upstream(lambda exchange: None)
    gateway = serve(service, workers=4, limits={"max_connections": 5})
    clients = [gateway.begin() for _ in range(5)]
    service.wait_for(5)
    with contextlib.suppress(ConnectionError):
        clients += [gateway.begin() for _ in range(10)]
    time.sleep(0.3)
    assert service.count == 5 and gateway.status()["connections"] == 5
    gateway.hang_up()
    eventually(lambda: gateway.status()["connections"] == 0)
    service.handler = slow(0)
    assert gateway.get().status == 200


def test_an_idle_connection_makes_way_for_a_new_caller(upstream, serve):
    gateway = serve(upstream(), limits={"max_connections": 3})
    assert [gateway.connect().get().status for _ in range(10)] == [200] * 10


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("limits", [None, {"max_connections": 1000}], ids=["by default", "promised more"])
def test_running_out_of_descriptors_is_survived_without_spinning(upstream, launch, limits):
    if limits and b"libubsan" in Path(BINARY).read_bytes():
        pytest.skip("without a spare descriptor, UBSan takes every virtual call for an invalid one")
    gate = Gate()
    service = upstream(gate)
    gateway = launch({"limits": limits, "upstreams": {"service": {"endpoints": [service.address]}},
                      "routes": [{"path": "/", "upstream": "service"}]}, prefix=["prlimit", "--nofile=128"])
    established = gateway.begin()
    service.wait_for(1)
    crowd = [gateway.begin("POST", body="body") for _ in range(200)]
    time.sleep(0.2)
    before = cpu_seconds(gateway.process)
    time.sleep(1)
    assert cpu_seconds(gateway.process) - before < 0.3
    gate.open()
    assert established.response().status == 200
    assert {client.response().outcome for client in crowd} <= {"200", "503 overloaded"}
    gateway.hang_up()
    eventually(lambda: gateway.status()["connections"] == 0)
    assert gateway.get().status == 200
    assert gateway.endpoint_states() == {service.address: "up"}
