"""The gateway's own memory or CPU running short: it sheds, says why, and blames no upstream."""

import contextlib
import signal
import socket
import time

import pytest

from harness import PATIENCE, Gate, eventually, reply
from harness.http2 import Http2Client

SMALL = {"max_memory": "16MiB", "max_header_bytes": "1MiB", "header_timeout": "1m"}


def send(client, data):
    with contextlib.suppress(ConnectionError):
        client.send(data)


@contextlib.contextmanager
def stopped(gateway, seconds):
    gateway.process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(0.05)
        yield
        time.sleep(seconds)
    finally:
        gateway.process.send_signal(signal.SIGCONT)


@pytest.mark.threads
def test_callers_that_hoard_memory_are_closed_and_the_rest_served(upstream, serve):
    gateway = serve(upstream(), limits=SMALL)
    for hoarder in [gateway.connect() for _ in range(100)]:
        send(hoarder, "GET /" + "x" * 500_000)
    eventually(lambda: gateway.metric("stopbank_connections_shed_total") >= 50)
    eventually(lambda: gateway.get().status == 200)
    eventually(lambda: "short of memory, and is shedding work; limits.max_memory leaves it 16" in gateway.log)
    memory = gateway.status()["memory"]
    assert memory["bytes"] < memory["allowed_bytes"] == 16 << 20


def test_a_write_that_is_shed_part_way_is_not_said_to_be_undone(serve):
    with socket.create_server(("127.0.0.1", 0)) as service:
        service.settimeout(PATIENCE)
        gateway = serve(f"127.0.0.1:{service.getsockname()[1]}", limits=SMALL, workers=1)
        writer = gateway.connect()
        writer.send(f"POST / HTTP/1.1\r\nHost: a\r\nX: {'x' * 900_000}\r\nTransfer-Encoding: chunked\r\n\r\n")
        with service.accept()[0]:
            time.sleep(1.1)
            for hoarder in [gateway.connect() for _ in range(100)]:
                send(hoarder, "GET /" + "x" * 200_000)
            assert writer.response().outcome == "502 outcome_unknown"


def test_new_requests_are_refused_while_those_in_hand_fill_the_memory(upstream, serve):
    gate = Gate()
    service = upstream(gate)
    gateway = serve(service, service={"concurrency": {"max": 1}}, route={"deadline": "1m"}, workers=1,
                    limits=SMALL, access_log="access.log")
    waiting = []
    while not gateway.metric("stopbank_shortage_refusals_total", resource="memory"):
        assert len(waiting) < 100
        waiting.append(gateway.begin(headers={"X-Large": "x" * 200_000}))
        eventually(lambda: waiting[-1].readable(0)
                   or gateway.upstream()["queue"]["depth"] == len(waiting) - 1)
    refusal = waiting.pop().response()
    assert refusal.outcome == "503 overloaded" and "Retry-After" in refusal
    assert refusal.json["detail"] == "the gateway itself is short of memory"
    eventually(lambda: "because the gateway itself is short of memory" in gateway.status()["explanation"])
    eventually(lambda: '"shortage":"memory"' in (gateway.folder / "access.log").read_text())
    gate.open()
    assert {client.response().outcome for client in waiting} == {"200"}
    assert gateway.get().status == 200


def test_streams_that_are_not_read_lose_their_connection(upstream, serve):
    gateway = serve(upstream(reply(body="x" * 1_000_000)), limits=SMALL, workers=1)
    hoarder = gateway.connect(kind=Http2Client)
    with contextlib.suppress(ConnectionError):
        for _ in range(200):
            hoarder.begin()
    eventually(lambda: gateway.metric("stopbank_connections_shed_total") == 1)
    eventually(lambda: gateway.get().status == 200)


def test_caches_keep_within_the_memory_and_cause_no_refusal(upstream, serve):
    gateway = serve(upstream(reply(body="x" * 500_000)), route={"fallback": {"cache": {"shared": True}}},
                    limits=SMALL)
    assert {gateway.get(f"/{number}").status for number in range(40)} == {200}
    assert 1 << 20 < gateway.metric("stopbank_cache_bytes") <= 4 << 20


def test_a_registry_reply_that_would_not_fit_is_a_failure(upstream, launch):
    registry = upstream(reply(body="[]", headers={"X-Consul-Index": 1}))
    source = {"consul": {"service": "s", "url": f"http://{registry.address}"}}
    gateway = launch({"limits": SMALL, "upstreams": {"service": {"discovery": source}},
                      "routes": [{"path": "/", "upstream": "service"}]})
    registry.handler = reply(body="[" + "0," * 1_000_000 + "0]", headers={"X-Consul-Index": 2})
    eventually(lambda: "needs more memory than" in str(gateway.upstream()["discovery"]))


def test_replies_that_came_during_a_stall_are_relayed_and_nobody_is_blamed(upstream, serve):
    gate = Gate()
    service = upstream(gate)
    breaker = {"window": 4, "min_calls": 2, "slow_call": "1s"}
    gateway = serve(service, service={"breaker": breaker}, route={"attempt_timeout": "1s"})
    clients = [gateway.begin() for _ in range(4)]
    service.wait_for(4)
    with stopped(gateway, 1.5):
        gate.open()
    assert [client.response().outcome for client in clients] == ["200"] * 4
    assert service.count == 4 and gateway.route()["breaker"] == "closed"


def test_thousands_of_streams_at_once_wait_their_turn_and_lose_nothing(upstream, serve):
    gateway = serve(upstream(lambda exchange: exchange.reply(body=exchange.request.body)),
                    routes=[{"path": "/echo"}], workers=1)
    clients = [gateway.connect(kind=Http2Client) for _ in range(4)]
    assert {client.begin().response().status for client in clients} == {404}
    with stopped(gateway, 0):
        strays = [client.begin() for client in clients for _ in range(600)]
        uploads = [client.begin("POST", "/echo", body=str(n) * 30_000) for n, client in enumerate(clients)]
    assert {stream.response().status for stream in strays} == {404}
    assert [stream.response().text for stream in uploads] == [str(n) * 30_000 for n in range(4)]


def test_a_deadline_that_passes_in_a_stall_is_the_gateways_own(upstream, serve):
    service = upstream(lambda exchange: None)
    gateway = serve(service, service={"breaker": {"window": 4, "min_calls": 2}}, route={"deadline": "1500ms"})
    clients = [gateway.begin() for _ in range(4)]
    service.wait_for(4)
    with stopped(gateway, 1.5):
        pass
    assert {client.response().json["detail"] for client in clients} == {"the gateway itself is short of CPU"}
    eventually(lambda: "because the gateway itself is short of CPU" in gateway.status()["explanation"])
    eventually(lambda: "the gateway is short of CPU" in gateway.log)
    assert gateway.route()["breaker"] == "closed"


def test_a_health_check_that_a_stall_overtakes_is_void(upstream, serve):
    service = upstream()
    check = {"path": "/check", "every": "50ms", "timeout": "1s", "fall": 1}
    gateway = serve(service, service={"health_check": check})
    held = []
    service.handler = held.append
    eventually(lambda: held)
    with stopped(gateway, 1):
        service.handler, before = reply(), service.count
    service.wait_for(before + 1)
    assert "did not answer in time" not in gateway.log
    assert gateway.endpoint_states() == {service.address: "up"}
