"""A message means the same whichever version of HTTP brings it and whichever takes it on."""

import contextlib
import random
import threading

import pytest

from harness import Client, Gate, Upstream, chunk, eventually, reply
from harness.http2 import Http2Client, Http2Upstream, Reset
from harness.wire import head

LARGE = random.Random(1).randbytes(1_500_000)


class ChunkedRequest:
    """A request of HTTP/1.1 that is used as a stream of HTTP/2 is."""

    def __init__(self, client, method, headers):
        self._client = client.begin(method, headers={"Transfer-Encoding": "chunked"} | headers)
        self.read_head, self.read_chunk, self.response = client.read_head, client.read_chunk, client.response

    def send(self, data):
        self._client.send(chunk(data))

    def end(self, trailers=None):
        self._client.send(head("0", trailers or {}))


def open_request(client, method="POST", headers={}):
    return ChunkedRequest(client, method, headers) if isinstance(client, Client) else client.open(
        method, headers=headers)


def lowered(fields):
    return [(name.lower(), value) for name, value in fields]


@pytest.fixture(params=["1-1 tls", "1-2", "2-1", "2-2", "2-2 tls"])
def pairing(request, upstream, serve, authority):
    """pairing(handler) gives a caller's connection, the upstream and the gateway."""
    front, back, secure = request.param[0], request.param[2], request.param.endswith("tls")
    alpn, pair = {"1": ["http/1.1"], "2": ["h2"]}, authority.issue()

    def start(handler=reply(), route=None, service={}, **options):
        endpoint = upstream(handler, kind=Http2Upstream if back == "2" else Upstream,
                            tls=secure and pair.serving(alpn[back]), **options)
        keys = {"protocol": f"http{back}"} | ({"tls": {"ca": authority.file}} if secure else {})
        listen = {"address": "127.0.0.1:0"} | ({"tls": pair.files} if secure else {})
        gateway = serve(endpoint, service=keys | service, route=route, listen=[listen])
        tls = {"tls": authority.trusting(alpn[front])} if secure else {}
        return gateway.connect(kind=Http2Client if front == "2" else Client, **tls), endpoint, gateway
    return start


def test_heads_and_bodies_pass_both_ways(pairing):
    client, service, _ = pairing(lambda exchange: exchange.reply(
        201, exchange.request.body, {"Set-Cookie": ["a=1", "b=2"], "X-Reply": "yes"}))
    target = "/q/%2F/a%20b//c?x=%41&y"
    for body in (b"", b"small", LARGE[:65_536], LARGE):
        response = client.request("PUT", target, {"X-List": ["1", "2"], "X-Large": "x" * 12_000}, body)
        assert (response.status, response["X-Reply"]) == (201, "yes") and response.body == body
        assert response.all("Set-Cookie") == ["a=1", "b=2"] and response["Content-Length"] == str(len(body))
        seen = service.last
        assert (seen.method, seen.target, seen["X-List"]) == ("PUT", target, "1, 2")
        assert (seen[":authority"] or seen["Host"], len(seen["X-Large"])) == (client.address, 12_000)
        assert seen["X-Forwarded-For"] == "127.0.0.1" and 0 < int(seen["X-Timeout-Ms"]) <= 15_000
    assert (service.count, service.connections) == (4, 1)


def test_messages_without_a_body_get_none(pairing):
    client, service, _ = pairing()
    response = client.request("HEAD")
    assert (response.status, response["Content-Length"], response.body) == (200, "2", b"")
    assert "Transfer-Encoding" not in service.last and "Content-Length" not in service.last
    for status in (204, 304):
        service.handler = reply(status, "", {"Content-Length": None})
        response = client.get()
        assert (response.status, response.body, response["Transfer-Encoding"]) == (status, b"", None)


def test_a_bodiless_reply_is_useful_even_if_its_stream_ends_later(upstream, serve):
    def handle(exchange):
        exchange.begin_chunks(204)
    gateway = serve(upstream(handle, kind=Http2Upstream), service={"protocol": "http2"})
    assert gateway.connect(kind=Http2Client).get().status == 204
    eventually(lambda: gateway.route()["requests"] == 1)
    assert gateway.route()["useful"] == 1


@pytest.mark.parametrize("body", [b"", b"small", LARGE], ids=["empty", "small", "large"])
def test_unannounced_trailers_pass_both_ways(pairing, body):
    def handle(exchange):
        exchange.begin_chunks()
        if body:
            exchange.send_chunk(body)
        exchange.end_chunks({"X-Sum": "of the reply"})

    client, service, _ = pairing(handle)
    stream = open_request(client, headers={"TE": "trailers"})
    if body:
        stream.send(body)
    stream.end({"X-Sum": "of the request"})
    response = stream.response()
    assert lowered(service.last.trailers) == [("x-sum", "of the request")] and service.last.body == body
    assert lowered(response.trailers) == [("x-sum", "of the reply")] and response.body == body


def test_each_part_of_a_reply_is_forwarded_on_arrival(pairing):
    turn = threading.Semaphore(0)

    def handle(exchange):
        exchange.begin_chunks()
        for part in ("one", "two"):
            turn.acquire()
            exchange.send_chunk(part)
        exchange.end_chunks()

    stream = pairing(handle)[0].begin()
    assert stream.read_head().status == 200
    for part in (b"one", b"two"):
        turn.release()
        assert stream.read_chunk() == part
    assert stream.read_chunk() == b""


@pytest.mark.parametrize("death", ["close", "reset"])
def test_a_reply_cut_short_is_not_ended_retried_or_cached(pairing, death):
    gate = Gate(lambda exchange: getattr(exchange, death)())

    def handle(exchange):
        exchange.begin_chunks()
        exchange.send_chunk("half")
        gate(exchange)

    client, service, gateway = pairing(handle, route={"fallback": {"cache": {"shared": True}}})
    stream = client.begin()
    assert (stream.read_head().status, stream.read_chunk()) == (200, b"half")
    gate.open()
    with pytest.raises(Reset if isinstance(client, Http2Client) else OSError):
        stream.read_chunk()
    assert service.count == 1
    if isinstance(client, Http2Client):
        assert stream.reset_code != 0
        service.handler = reply(503)
        assert client.get().outcome == "503"


def test_a_request_cut_short_is_not_ended(pairing):
    endings = []

    def handle(exchange):
        try:
            endings.append(exchange.wire.read_body(exchange.request))
        except OSError:
            endings.append("broken")

    client, service, _ = pairing(handle, read_bodies=False)
    open_request(client).send(LARGE[:300_000])
    service.wait_for(1)
    client.close()
    assert eventually(lambda: endings) == ["broken"]


def test_a_reply_before_the_end_of_an_upload_reaches_the_caller(pairing):
    def handle(exchange):
        exchange.reply(413, "too much")
        exchange.wire.read_body(exchange.request)

    client, _, _ = pairing(handle, read_bodies=False)
    stream = open_request(client)
    with contextlib.suppress(Reset):  # HTTP/2's way to say that the rest is not wanted
        stream.send(LARGE[:200_000])
    response = stream.response()
    assert (response.outcome, response.text) == ("413", "too much")


def test_a_read_is_retried_and_a_write_is_not(pairing):
    client, service, _ = pairing(lambda exchange: exchange.reply(200 if exchange.number == 2 else 503))
    assert (client.get().outcome, service.last["X-Attempt"]) == ("200", "2")
    assert (client.request("POST", body="body").outcome, service.count) == ("503", 3)
    service.handler = lambda exchange: exchange.reset()
    assert (client.request("POST", body="body").outcome, service.count) == ("502 outcome_unknown", 4)


def test_a_refusal_leaves_the_connection_usable(pairing):
    gate = Gate()
    client, service, _ = pairing(gate, route={"max_body": "1KiB"})
    response = client.get(headers={"X-Timeout-Ms": 400})
    assert (response.outcome, response.json["reason"]) == ("504 deadline_exceeded", "deadline_exceeded")
    response = client.request("HEAD", headers={"X-Timeout-Ms": 400})
    assert (response.outcome, response.body) == ("504 deadline_exceeded", b"")
    gate.open()
    assert client.get().outcome == "200"
    assert client.request("POST", body="x" * 2000).outcome == "413 body_too_large"


def test_health_checks_speak_the_upstreams_protocol(pairing):
    _, service, gateway = pairing(service={"health_check": {"path": "/healthz", "every": "50ms"}})
    eventually(lambda: len(service.checks) > 2)
    assert gateway.endpoint_states()[service.address] == "up"
    service.health = 503
    eventually(lambda: gateway.endpoint_states()[service.address] == "unhealthy")
    service.health = 200
    eventually(lambda: gateway.endpoint_states()[service.address] != "unhealthy")
