"""Connections to upstreams."""

import socket

import pytest

from harness import Stopwatch, eventually, reply


def answer_once_per_connection(exchange):
    if [request.connection for request in exchange.upstream.requests].count(exchange.request.connection) > 1:
        return exchange.close()
    exchange.reply()


def test_callers_share_a_kept_connection(upstream, serve):
    service = upstream()
    gateway = serve(service, workers=1)
    assert {gateway.get(headers={"Connection": "close"}).status for _ in range(20)} == {200}
    assert service.connections == 1


def test_a_get_that_meets_a_closing_connection_is_resent_on_a_new_one(upstream, serve):
    service = upstream(answer_once_per_connection)
    client = serve(service).connect()
    assert [client.get().outcome for _ in range(2)] == ["200", "200"]
    assert [request.connection for request in service.requests] == [1, 1, 2]


def test_a_post_that_meets_a_closing_connection_is_not_resent(upstream, serve):
    service = upstream(answer_once_per_connection)
    client = serve(service).connect()
    client.get()
    assert client.request("POST", body="once").outcome == "502 outcome_unknown"
    assert service.count == 2


def test_an_idle_connection_that_the_upstream_closed_is_not_used(upstream, serve):
    noticed = []

    def reply_and_leave(exchange):
        exchange.reply()
        exchange.wire.socket.shutdown(socket.SHUT_WR)
        noticed.append(exchange.wire.closed_by_peer())
    client = serve(upstream(reply_and_leave)).connect()
    client.get()
    assert eventually(lambda: noticed) == [True]
    assert client.request("POST", body="once").outcome == "200"


@pytest.mark.parametrize("raw", ["HTTP/1.1 200 OK\r\nConnection: close\r\n", "HTTP/1.0 200 OK\r\n"])
def test_a_connection_that_the_upstream_will_not_keep_is_not_reused(upstream, serve, raw):
    service = upstream(lambda exchange: exchange.send(raw + "Content-Length: 0\r\n\r\n"))
    client = serve(service).connect()
    assert [client.get().status for _ in range(3)] == [200] * 3
    assert service.connections == 3


def test_a_connection_is_retired_before_the_upstreams_announced_timeout(upstream, serve):
    service = upstream(reply(headers={"Keep-Alive": "timeout=1, max=100"}))
    client = serve(service).connect()
    assert "Keep-Alive" not in client.get()
    watch = Stopwatch()
    eventually(lambda: watch.seconds >= 0.99)
    client.get()
    assert service.connections == 2


def test_idle_connections_are_closed_after_keep_alive(upstream, serve):
    service = upstream()
    serve(service, service={"keep_alive": "200ms"}).get()
    eventually(lambda: not service.open_connections)


def test_an_endpoint_that_never_accepts_is_given_up_after_connect_timeout(serve):
    full = socket.create_server(("127.0.0.1", 0), backlog=0)
    with full, socket.create_connection(full.getsockname()):
        gateway = serve(f"127.0.0.1:{full.getsockname()[1]}", service={"connect_timeout": "100ms"})
        watch = Stopwatch()
        assert gateway.post()["Stopbank-Refusal"] == "upstream_failed"
        assert 0.29 < watch.seconds < 10
