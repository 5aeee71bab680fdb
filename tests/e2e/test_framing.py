"""A message that two parsers could read differently goes no further."""

import contextlib
import random
import re
import socket

import pytest

from harness import Client, Closed, eventually, reply

POST = "POST / HTTP/1.1\r\nHost: a\r\n"
CHUNKED = POST + "Transfer-Encoding: chunked\r\n\r\n"
NEXT = "GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n"

BAD_REQUESTS = {
    "length and chunked": POST + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "chunked and length": POST + "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    "two lengths": POST + "Content-Length: 0\r\nContent-Length: 5\r\n\r\n",
    "a list of lengths": POST + "Content-Length: 0, 5\r\n\r\n",
    "a signed length": POST + "Content-Length: +0\r\n\r\n",
    "a negative length": POST + "Content-Length: -1\r\n\r\n",
    "a hexadecimal length": POST + "Content-Length: 0x0\r\n\r\n",
    "an empty length": POST + "Content-Length:\r\n\r\n",
    "a length past 64 bits": POST + "Content-Length: 18446744073709551616\r\n\r\n",
    "chunked not last": POST + "Transfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n",
    "chunked twice": POST + "Transfer-Encoding: chunked\r\n" * 2 + "\r\n0\r\n\r\n",
    "nearly chunked": POST + "Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
    "an empty coding": POST + "Transfer-Encoding:\r\nContent-Length: 0\r\n\r\n",
    "chunked after a vertical tab": POST + "Transfer-Encoding: \vchunked\r\n\r\n0\r\n\r\n",
    "chunked in HTTP/1.0": "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "a space before the colon": POST + "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
    "a folded field": POST + "X-A: b\r\n Content-Length: 5\r\n\r\n",
    "a space before the first field": "GET / HTTP/1.1\r\n Host: a\r\n\r\n",
    "a bare line feed": POST + "X-A: b\nContent-Length: 5\r\n\r\n",
    "a bare carriage return": POST + "X-A: b\rContent-Length: 5\r\n\r\n",
    "a null in a value": POST + "X-A: b\0c\r\n\r\n",
    "a field without a name": POST + ": b\r\n\r\n",
    "a field without a colon": POST + "X-A\r\n\r\n",
    "no host": "GET / HTTP/1.1\r\n\r\n",
    "two hosts": POST + "Host: b\r\n\r\n",
    "a host with a path": "GET / HTTP/1.1\r\nHost: a/b c\r\n\r\n",
    "a space in the target": "GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
    "a control byte in the target": "GET /a\x01 HTTP/1.1\r\nHost: a\r\n\r\n",
    "a relative target": "GET a HTTP/1.1\r\nHost: a\r\n\r\n",
    "no version": "GET /\r\n\r\n",
    "a TLS handshake": "\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
    "a chunk size that is no number": CHUNKED + "zz\r\n\r\n0\r\n\r\n",
    "a prefixed chunk size": CHUNKED + "0x1\r\na\r\n0\r\n\r\n",
    "a negative chunk size": CHUNKED + "-1\r\na\r\n0\r\n\r\n",
    "a chunk size past 64 bits": CHUNKED + "10000000000000001\r\na\r\n0\r\n\r\n",
    "a chunk longer than its size": CHUNKED + "1\r\nabc\r\n0\r\n\r\n",
    "a chunk ended by a line feed": CHUNKED + "1\na\n0\n\n",
    "a line feed in a chunk extension": CHUNKED + "1;x\ny\r\na\r\n0\r\n\r\n",
    "a malformed trailer": CHUNKED + "0\r\nGET /x HTTP/1.1\r\n\r\n",
}

OK = "HTTP/1.1 200 OK\r\n"
BAD_REPLIES = {
    "not HTTP": "SSH-2.0-OpenSSH_9.2\r\n\r\n",
    "a short status": "HTTP/1.1 20 OK\r\n\r\n",
    "two lengths": OK + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "length and chunked": OK + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "a negative length": OK + "Content-Length: -1\r\n\r\n",
    "a bare carriage return": OK + "X-A: b\rSet-Cookie: c=d\r\nContent-Length: 0\r\n\r\n",
    "an upgrade that nobody asked for": "HTTP/1.1 101 Switching Protocols\r\nUpgrade: x\r\n\r\n",
    "an endless head": OK + "X-A: " + "b" * 1_000_000,
}


def test_an_ambiguous_request_gets_400_and_a_closed_connection(upstream, serve):
    service = upstream()
    gateway = serve(service)
    results = {}
    for name, request in BAD_REQUESTS.items():
        client = gateway.connect()
        client.send(request + NEXT)
        results[name] = (client.response().outcome, client.closed_by_peer(within=3))
    assert results == dict.fromkeys(BAD_REQUESTS, ("400 bad_request", True))
    assert service.requests == []


def test_a_coding_that_the_gateway_cannot_undo_is_refused(upstream, serve):
    client = serve(upstream()).connect()
    client.send(POST + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n")
    assert client.response().status in (400, 501)
    assert client.closed_by_peer()


def test_framing_is_understood_in_any_case_and_spacing(upstream, serve):
    service = upstream()
    client = serve(service).connect()
    for framing in ("tRANSFER-eNCODING:\tChunked \r\n\r\n00A\r\n0123456789\r\n000\r\n\r\n",
                    "content-length:010 \r\n\r\n0123456789"):
        client.send(POST + framing)
        assert client.response().status == 200
        assert service.last.text == "0123456789"


def test_a_get_keeps_its_body_framed(upstream, serve):
    service = upstream()
    assert serve(service).request("GET", body=NEXT).status == 200
    assert [request.text for request in service.requests] == [NEXT]


def test_a_body_that_turns_bad_while_streaming_is_never_completed(upstream, serve):
    service = upstream()
    client = serve(service).connect()
    client.send(CHUNKED + "100000\r\n" + "x" * 0x100000 + "\r\n")
    eventually(lambda: service.connections)
    client.send("oops\r\n0\r\n\r\n")
    assert client.response().outcome == "400 bad_request"
    eventually(lambda: not service.open_connections)
    assert service.requests == []


def test_a_reply_that_makes_no_sense_becomes_502(upstream, serve):
    service = upstream(lambda exchange: exchange.send(list(BAD_REPLIES.values())[exchange.number - 1]))
    client = serve(service, service={"retry": "off", "breaker": "off"}).connect()
    assert {name: client.get().outcome for name in BAD_REPLIES} == dict.fromkeys(
        BAD_REPLIES, "502 upstream_failed")
    assert service.connections == len(BAD_REPLIES)


def test_bytes_after_a_reply_never_answer_the_next_request(upstream, serve):
    service = upstream(lambda exchange: exchange.send(
        OK + "Content-Length: 3\r\n\r\none" + OK + "Content-Length: 6\r\n\r\nstolen"))
    client = serve(service).connect()
    assert client.get().text == "one"
    service.handler = reply(body="two")
    assert client.get().text == "two"
    assert service.connections == 2


@pytest.mark.parametrize("partial", ["Content-Length: 10\r\n\r\nhalf",
                                     "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"])
def test_a_reply_cut_short_is_not_finished_retried_or_cached(upstream, serve, partial):
    service = upstream(lambda exchange: exchange.send(OK + partial))
    gateway = serve(service, route={"fallback": {"cache": {"shared": True}}})
    client = gateway.begin()
    response = client.read_head()
    service.stop()
    with pytest.raises(Closed):
        client.read_body(response)
    assert service.count == 1
    assert "Stopbank-Refusal" in gateway.get()


def test_trailers_cannot_bring_in_fields_that_the_head_would_be_judged_by(upstream, serve):
    service = upstream()
    client = serve(service).connect()
    client.send(CHUNKED + "0\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\nHost: b\r\n\r\n")
    assert client.response().status in (200, 400)
    assert [trailer for request in service.requests for trailer in request.trailers] == []


def mutations(message, count):
    rng = random.Random(1)
    pieces = ["", "", "\r", "\n", "\r\n", " ", "\t", ":", ";", ",", "0", "f", "\0", "\xff", '"', "%",
              "Content-Length: 3\r\n", "Transfer-Encoding: chunked\r\n"]
    for _ in range(count):
        text = message
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 2]):]
        yield text


BODIES = ["Content-Length: 3\r\n\r\nabc",
          "Transfer-Encoding: chunked\r\n\r\n3;a=b\r\nabc\r\n0\r\nA: b\r\n\r\n"]


@pytest.mark.parametrize("body", BODIES, ids=["length", "chunked"])
def test_no_damaged_request_reaches_the_upstream_malformed(upstream, serve, body):
    service = upstream()
    gateway = serve(service)
    for text in mutations("POST /a/b?c HTTP/1.1\r\nHost: a\r\nX-Timeout-Ms: 9000\r\n" + body, 600):
        with Client(gateway.address) as client:
            client.send(text)
            client.socket.shutdown(socket.SHUT_WR)
            client.read_to_end()
    assert service.faults == [] and service.count > 20
    for request in service.requests:
        assert re.fullmatch(r"\S+ /[^\0- ]* HTTP/1\.1", request.line) and len(request.all("Host")) == 1


@pytest.mark.parametrize("body", BODIES, ids=["length", "chunked"])
def test_no_damaged_reply_reaches_the_caller_malformed(upstream, serve, body):
    replies, statuses = list(mutations(OK + "Keep-Alive: timeout=5\r\n" + body, 600)), []
    service = upstream(lambda exchange: exchange.send(replies[int(exchange.request.target[1:])])
                       or exchange.close())
    gateway = serve(service, service={"retry": "off", "breaker": "off"})
    for number in range(len(replies)):
        with contextlib.suppress(Closed):
            response = gateway.get(f"/{number}")
            assert re.fullmatch(r"HTTP/1\.1 \d{3} [^\0\r\n]*", response.line)
            statuses.append(response.status)
    assert statuses.count(200) > 20 and statuses.count(502) > 20
