"""The life of a caller's connection."""

import random
import socket
import time

import pytest

from harness import Gate, chunk, eventually, reply, slow


def echo(exchange):
    exchange.reply(body=exchange.request.target + exchange.request.text)


def test_pipelined_requests_are_answered_in_order(upstream, serve):
    client = serve(upstream(lambda exchange: slow(0.05 * (exchange.number == 1), echo)(exchange))).connect()
    client.send("".join(f"POST /{n} HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n!" for n in range(200)))
    assert [client.response().text for _ in range(200)] == [f"/{n}!" for n in range(200)]


def test_a_long_pipeline_of_refusals_is_answered(upstream, serve):
    client = serve(upstream(), routes=[{"path": "/known"}]).connect()
    client.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 2000)
    assert {client.response().outcome for _ in range(2000)} == {"404 no_route"}


@pytest.mark.parametrize("seed", range(3))
def test_how_the_bytes_are_split_changes_nothing(upstream, serve, seed):
    rng = random.Random(seed)

    def dribble(send, data):
        while data:
            size = rng.choice([1, 1, 2, 3, 20])
            send(data[:size])
            data = data[size:]
            time.sleep(0.001)

    def handle(exchange):
        body = chunk(exchange.request.target) + chunk(exchange.request.body or b"-") + b"0\r\nA: b\r\n\r\n"
        dribble(exchange.send, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body)

    client = serve(upstream(handle)).connect()
    dribble(client.send, b"POST /a HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\none"
                         b"POST /b HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
                         b"1\r\nt\r\n2;x\r\nwo\r\n0\r\nA: b\r\n\r\nGET /c HTTP/1.1\r\nHost: a\r\n\r\n")
    assert [client.response().text for _ in range(3)] == ["/aone", "/btwo", "/c-"]


def test_an_empty_line_before_a_request_is_ignored(upstream, serve):
    client = serve(upstream()).connect()
    assert client.request("POST", body="body").status == 200
    client.send("\r\n")
    assert client.get().status == 200


def test_connection_close_is_obeyed_and_nothing_after_it_runs(upstream, serve):
    service = upstream()
    client = serve(service).connect()
    client.send("GET /a HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\nGET /b HTTP/1.1\r\nHost: a\r\n\r\n")
    assert client.response()["Connection"] == "close"
    assert client.closed_by_peer()
    assert service.targets == ["/a"]


def test_a_caller_who_asked_for_a_close_is_not_waited_for(upstream, serve):
    gateway = serve(upstream(), workers=1)
    client = gateway.connect()
    assert client.get(headers={"Connection": "close"}).status == 200 and client.closed_by_peer()
    eventually(lambda: gateway.status()["connections"] == 0, 1)


@pytest.mark.parametrize("request_end, early, late", [
    ("\r\n", "", "\r\n"), ("\r\nGET /b", "", " HTTP/1.1"), ("\r\n", "GET /b", " HTTP/1.1"),
    ("Content-Length: 1\r\n\r\nx", "", "\r\n"),
], ids=["after the reply", "with the head", "while it is served", "a line end after a body"])
def test_what_follows_a_last_request_does_not_cost_a_slow_reader_its_reply(upstream, serve, request_end,
                                                                           early, late):
    gate = Gate(reply(body=bytes(1_000_000)))
    service = upstream(gate)
    gateway = serve(service)
    client = gateway.connect()
    client.send("GET /a HTTP/1.1\r\nHost: a\r\nConnection: close\r\n" + request_end)
    service.wait_for(1)
    client.send(early)
    gate.open()
    time.sleep(0.3)
    client.send(late)
    assert len(client.response().body) == 1_000_000


def test_an_upstream_that_closes_does_not_close_the_caller(upstream, serve):
    client = serve(upstream(reply(headers={"Connection": "close"}))).connect()
    assert [client.get()["Connection"] for _ in range(3)] == [None] * 3


def test_an_http_10_caller_gets_no_chunks_and_needs_no_host(upstream, serve):
    def handle(exchange):
        exchange.send("HTTP/1.1 103 Early Hints\r\n\r\n")
        exchange.begin_chunks()
        exchange.send(chunk("one") + chunk("two") + chunk(""))
    service = upstream(handle)
    client = serve(service).connect()
    client.send("GET / HTTP/1.0\r\n\r\n")
    response = client.response()
    assert (response.text, response["Transfer-Encoding"]) == ("onetwo", None)
    assert client.closed_by_peer()
    assert service.last["Host"]


def test_an_http_10_caller_may_ask_to_keep_its_connection(upstream, serve):
    client = serve(upstream()).connect()
    for _ in range(2):
        client.send("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n")
        assert client.response()["Connection"].lower() == "keep-alive"


@pytest.mark.parametrize("requests", [["GET / HTTP/1.0\r\n\r\n"], ["GET / HTTP/1.1\r\nHost: a\r\n\r\n"] * 3],
                         ids=["HTTP/1.0", "pipelined"])
def test_a_half_closed_caller_gets_its_replies(upstream, serve, requests):
    client = serve(upstream(slow(0.2))).connect()
    client.send("".join(requests))
    client.socket.shutdown(socket.SHUT_WR)
    assert [client.response().text for _ in requests] == ["ok"] * len(requests)
    assert client.closed_by_peer()


@pytest.mark.parametrize("size", [10, 1_000_000])
def test_a_caller_that_expects_continue_is_told_to(upstream, serve, size):
    service = upstream()
    client = serve(service).begin("PUT", headers={"Expect": "100-continue", "Content-Length": size})
    assert client.response().status == 100
    client.send(b"x" * size)
    assert client.response().status == 200
    assert len(service.last.body) == size


def test_a_request_that_will_be_refused_is_not_asked_for_its_body(upstream, serve):
    gateway = serve(upstream(), routes=[{"path": "/known"}])
    client = gateway.begin("PUT", headers={"Expect": "100-continue", "Content-Length": 1_000_000})
    assert client.response().outcome == "404 no_route"


def test_a_refusal_explains_itself_and_leaves_the_connection_usable(upstream, serve):
    service = upstream()
    client = serve(service, routes=[{"path": "/known"}]).connect()
    response = client.request("POST", '/"<unknown>', body="GET /known/hidden HTTP/1.1\r\nHost: a\r\n\r\n")
    assert response.outcome == "404 no_route"
    assert response["Content-Type"] == "application/problem+json"
    assert (response.json["reason"], response.json["status"]) == ("no_route", 404)
    assert "error=" in response["Proxy-Status"] and "Content-Length" in response
    assert client.request("HEAD").outcome == "404 no_route"
    assert client.get("/known").text == "ok"
    assert service.targets == ["/known"]


def test_a_waiting_caller_delays_no_other(upstream, serve):
    gate = Gate()
    service = upstream(lambda exchange: (gate if exchange.request.target == "/held" else reply())(exchange))
    gateway = serve(service, workers=1)
    held = gateway.begin("GET", "/held")
    gateway.connect().send("GET / HT")
    assert gateway.get().status == 200
    gate.open()
    assert held.response().status == 200
