"""Moments of change: a reload of protocols, a drain, a new connection, a close."""

import contextlib
import socket
import time

import h2.config
import h2.events
import pytest

from harness import Closed, Gate, Upstream, eventually, reply
from harness.http2 import Connection, Http2Client, Http2Upstream, Setting
from harness.wire import connect


def test_a_queued_request_is_not_sent_in_clear_after_a_reload_to_tls(upstream, serve):
    first_bytes = []

    class Recorder(Upstream):
        def _converse(self, wire, connection):
            first_bytes.append(wire.socket.recv(1))
    gate = Gate()
    plain, secure = upstream(gate), upstream(kind=Recorder)
    gateway = serve(plain, service={"concurrency": {"max": 1}})
    gateway.begin()
    plain.wait_for(1)
    queued = gateway.begin("POST", "/", {"Authorization": "Bearer made-up"}, "x")
    gateway.wait_for_queue(1)
    gateway.config["upstreams"]["service"]["endpoints"] = [f"https://{secure.address}"]
    gateway.reload()
    gate.open()
    assert queued.response().outcome == "502 upstream_failed"
    assert set(first_bytes) == {b"\x16"}, "every connection opens with a TLS handshake"


@pytest.mark.parametrize("fields", [{}, {"TE": "trailers"}])
def test_an_overdue_grpc_reply_with_a_length_is_not_ended_cleanly(upstream, serve, fields):
    def handle(exchange):
        if exchange.request.target == "/first":
            exchange.send("HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\npart")
        else:
            exchange.reply(body="the next reply" * 10)
    gateway = serve(upstream(handle))
    call = {"Content-Type": "application/grpc", "grpc-timeout": "1S"}
    client = gateway.begin("POST", "/first", call | fields, "x")
    client.begin("GET", "/second")
    with pytest.raises(Closed):
        client.response()


def test_the_first_sigterm_after_a_takeover_still_drains(upstream, serve, launch):
    gate = Gate()
    service = upstream(gate)
    old = serve(service)
    client = old.begin("POST", body="pay")
    service.wait_for(1)
    launch(old.config | {"listen": old.address, "admin": old.admin_address}, arguments=["--takeover"])
    eventually(lambda: "taken over" in old.log)
    old.terminate()
    time.sleep(0.3)
    gate.open()
    assert client.response().status == 200


def test_a_slow_http2_download_survives_a_drain(upstream, serve):
    size = 2 << 20
    service = upstream(reply(body=b"x" * size))
    gateway = serve(service)
    http2 = Connection(h2.config.H2Configuration(True))
    http2.initiate_connection()
    http2.update_settings({Setting.INITIAL_WINDOW_SIZE: 6 << 20})
    http2.increment_flow_control_window(15 << 20)
    http2.send_headers(1, [(":method", "GET"), (":scheme", "http"), (":authority", "a"), (":path", "/")],
                       end_stream=True)
    received = 0
    with connect(gateway.address) as wire:
        wire.sendall(http2.data_to_send())
        service.wait_for(1)
        gateway.terminate()
        while received < size and (data := wire.recv(32768)):
            events = http2.receive_data(data)
            received += sum(len(event.data) for event in events if isinstance(event, h2.events.DataReceived))
            http2.increment_flow_control_window(len(data))
            with contextlib.suppress(OSError):
                wire.sendall(http2.data_to_send())
            time.sleep(0.05)
    assert received == size


def test_a_stuck_http2_handshake_is_replaced(upstream, serve):
    class FirstSilent(Http2Upstream):
        def _converse(self, wire, connection):
            if connection == 1:
                wire.socket.settimeout(None)
                return wire.read_to_end()
            super()._converse(wire, connection)
    gateway = serve(upstream(kind=FirstSilent), service={"protocol": "http2"}, workers=1)
    clients = []
    for _ in range(12):
        clients.append(gateway.begin())
        time.sleep(0.2)
    assert [client.response().outcome for client in clients] == ["200"] * 12


def test_a_write_that_arrived_whole_is_unknown_even_if_its_stream_never_ends(upstream, serve):
    gateway = serve(upstream(lambda exchange: None), route={"idle_timeout": "1s"})
    stream = gateway.connect(kind=Http2Client).open("POST", "/", {"Content-Length": 100_000})
    stream.send(b"x" * 100_000)
    assert stream.response().outcome == "504 outcome_unknown"


def test_a_queued_http2_upload_is_given_no_wide_window(upstream, serve):
    gate = Gate()
    service = upstream(gate)
    gateway = serve(service, service={"concurrency": {"max": 1}}, workers=1)
    gateway.begin()
    service.wait_for(1)
    stream = gateway.connect(kind=Http2Client).open("POST")
    with pytest.raises(TimeoutError):
        stream.send(b"x" * (512 << 10), 0.5)
    stream.reset()
    gate.open()


def test_a_tunnel_delivers_what_was_sent_before_the_callers_close(upstream, serve):
    totals = []

    def handle(exchange):
        exchange.send("HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        total = 0
        while data := exchange.wire.socket.recv(65536):
            total += len(data)
            time.sleep(0.01)
        totals.append(total)
        exchange.close()
    client = serve(upstream(handle)).connect()
    client.get(headers={"Connection": "Upgrade", "Upgrade": "websocket"})
    client.send(b"x" * (10 << 20))
    client.socket.shutdown(socket.SHUT_WR)
    eventually(lambda: totals)
    assert totals == [10 << 20]
