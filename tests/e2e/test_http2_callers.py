"""Callers that speak HTTP/2: what they may send, and how little they can hold."""

import contextlib
import time

import pytest
from h2.errors import ErrorCodes

from harness import MOST_IN_TRANSIT, Gate, Upstream, eventually, holds_for, reply
from harness.http2 import Http2Client, Http2Upstream, Reset, Setting

BLOCK = b"x" * 65_536


def connect(gateway, **options):
    return gateway.connect(kind=Http2Client, **options)


def fate(stream):
    """The outcome of its reply, or else how it was turned away."""
    try:
        return stream.response().outcome
    except Reset:
        return stream.reset_code.name
    except ConnectionError:
        return ErrorCodes(stream.peer.goaways[-1].error_code).name


def test_cookies_are_joined_for_an_http1_upstream(upstream, serve):
    service = upstream()
    connect(serve(service)).get(headers={"Cookie": ["a=1", "b=2", "c=3"]})
    assert service.last.all("Cookie") == ["a=1; b=2; c=3"]


def test_fields_of_an_http1_connection_stay_out_of_http2(upstream, serve):
    service = upstream(reply(headers={"Connection": "keep-alive, X-Hop", "X-Hop": "1",
                                      "Keep-Alive": "max=9"}))
    response = connect(serve(service)).get()
    assert response.status == 200
    assert not any(name in response for name in ("Connection", "X-Hop", "Keep-Alive"))


def test_the_authority_chooses_the_route(upstream, serve):
    client = connect(serve(upstream(), route={"host": "shop.example"}))
    assert client.get(headers={":authority": "Shop.Example:8080"}).outcome == "200"
    assert client.get(headers={":authority": None, "Host": "shop.example"}).outcome == "200"
    assert client.get(headers={":authority": "other.example"}).outcome == "404 no_route"


def test_the_upstream_never_sees_another_host_than_the_router_did(upstream, serve):
    service = upstream()
    fate(connect(serve(service)).begin(headers={":authority": "shop.example", "Host": "other.example"}))
    assert "other.example" not in str([request.fields for request in service.requests])


@pytest.mark.parametrize("headers, raw", [
    ({":path": None}, []), ({":path": ""}, []), ({":path": "relative"}, []), ({":path": "/a b"}, []),
    ({":path": "/ HTTP/1.1\r\nX: y"}, []), ({":method": "GET /x"}, []), ({":method": None}, []),
    ({":authority": None}, []), ({":authority": "a\r\nb"}, []),
    ({}, [("X-Upper", "1")]), ({}, [("x-value", "a\r\nx-more: b")]), ({}, [("x-value", "a\0b")]),
    ({}, [("x name", "1")]), ({}, [(":path", "/again")]), ({"Connection": "close"}, []),
    ({"Transfer-Encoding": "chunked"}, []), ({"TE": "gzip"}, []), ({"Content-Length": 5}, []),
    ({"Content-Length": [0, 5]}, []), ({"Content-Length": "-1"}, []),
], ids=repr)
def test_a_malformed_request_never_reaches_the_upstream(upstream, serve, headers, raw):
    service = upstream()
    gateway = serve(service)
    stream = connect(gateway).open(headers=headers, raw=raw, end=True)
    assert fate(stream) in ("400 bad_request", "PROTOCOL_ERROR")
    assert connect(gateway).get("/next").status == 200 and service.targets == ["/next"]


@pytest.mark.parametrize("sent", [3, 30], ids=["less", "more"])
def test_a_body_must_match_its_length(upstream, serve, sent):
    service = upstream()
    stream = connect(serve(service)).begin("POST", headers={"Content-Length": 10}, body="x" * sent)
    assert fate(stream) in ("400 bad_request", "PROTOCOL_ERROR") and service.count == 0


@pytest.mark.parametrize("headers", [
    {f"X-{n}": "x" * 1000 for n in range(70)}, {"X-Repeated": ["x" * 1000] * 70},
    {"Cookie": ["x" * 1000] * 70},
], ids=["many fields", "compressed to nothing", "cookies"])
def test_a_head_past_its_limit_costs_only_its_own_stream(upstream, serve, headers):
    service = upstream()
    client = connect(serve(service))
    assert client.get(headers={f"X-{n}": "x" * 1000 for n in range(55)}).status == 200
    assert client.get(headers=headers).outcome == "431 headers_too_large"
    assert client.get().status == 200 and service.count == 2


def test_trailers_are_bounded(upstream, serve):
    service = upstream()
    stream = connect(serve(service)).open("POST")
    stream.end({"X-Repeated": ["x" * 1000] * 200})
    assert fate(stream) != "200" and service.count == 0


def test_a_head_that_never_ends_loses_its_connection(upstream, serve):
    client = connect(serve(upstream(), limits={"header_timeout": "1s"}))
    client.send_raw(b"\0\0\1\1\0\0\0\0\1\x82")  # HEADERS without END_HEADERS
    client.wait_until(lambda: client.closed)


def test_an_idle_connection_is_told_to_go_but_a_waiting_one_is_not(upstream, serve):
    gate = Gate()
    client = connect(serve(upstream(gate), limits={"keep_alive": "1s", "header_timeout": "1s"}))
    stream = client.begin()
    holds_for(2.2, lambda: not client.goaways and not client.closed)
    gate.open()
    assert stream.response().status == 200
    client.wait_until(lambda: client.closed)
    assert client.goaways[-1].error_code == ErrorCodes.NO_ERROR


def test_streams_are_bounded_for_each_connection(upstream, serve):
    gate = Gate()
    service = upstream(gate)
    client = connect(serve(service, limits={"max_streams": 3}))
    assert client.h2.remote_settings.max_concurrent_streams == 3
    client.h2.remote_settings[Setting.MAX_CONCURRENT_STREAMS] = 100
    client.h2.remote_settings.acknowledge()
    for _ in range(3):
        client.begin()
    service.wait_for(3)
    assert fate(client.begin()) in ("REFUSED_STREAM", "PROTOCOL_ERROR") and service.count == 3


def test_a_slow_stream_does_not_hold_up_the_others(upstream, serve):
    service = upstream(lambda exchange: exchange.reply(body=BLOCK * (200 if exchange.number == 1 else 8)))
    client = connect(serve(service))
    unread = client.begin()
    unread.read_head()
    assert [len(client.get().body) for _ in range(3)] == [8 * len(BLOCK)] * 3
    assert len(unread.response().body) == 200 * len(BLOCK)


@pytest.mark.parametrize("kind", [Upstream, Http2Upstream])
def test_a_caller_who_does_not_read_slows_the_upstream(upstream, serve, kind):
    sent = [0]

    def handle(exchange):
        exchange.begin_chunks()
        while sent[0] < 2 * MOST_IN_TRANSIT:
            exchange.send_chunk(BLOCK)
            sent[0] += len(BLOCK)

    protocol = "http1" if kind is Upstream else "http2"
    stream = connect(serve(upstream(handle, kind=kind), service={"protocol": protocol})).begin()
    stream.read_head()
    holds_for(0.7, lambda: sent[0] < MOST_IN_TRANSIT)
    stalled_at = sent[0]
    while sent[0] <= stalled_at:
        stream.read_chunk()


@pytest.mark.parametrize("kind", [Upstream, Http2Upstream])
def test_an_upstream_that_does_not_read_slows_only_that_upload(upstream, serve, kind):
    def count(exchange):
        exchange.reply(body=str(len(exchange.wire.read_body(exchange.request).body)))

    gate = Gate(count)
    service = upstream(gate, kind=kind, read_bodies=False)
    client = connect(serve(service, service={"protocol": "http1" if kind is Upstream else "http2"}))
    stream = client.open("POST")
    with pytest.raises(TimeoutError):
        stream.send(bytes(MOST_IN_TRANSIT), patience=0.5)
    service.wait_for(1)
    service.handler = count
    assert client.request("POST", body=BLOCK * 32).text == str(32 * len(BLOCK))
    gate.open()
    stream.send(BLOCK)
    stream.end()
    assert stream.response().text == str(stream.sent)


def test_a_stream_that_is_never_read_or_never_sent_times_out(upstream, serve):
    client = connect(serve(upstream(reply(body=BLOCK * 200)), route={"idle_timeout": "300ms"}))
    unread, unsent = client.begin(), client.open("POST")
    assert unsent.response().outcome == "408 request_timeout"
    assert unread.wait_for_reset() != ErrorCodes.NO_ERROR


def test_a_small_reply_that_is_never_read_is_not_held_for_ever(upstream, serve):
    gateway = serve(upstream(), limits={"idle_timeout": "300ms", "keep_alive": "1s"})
    client = connect(gateway, settings={Setting.INITIAL_WINDOW_SIZE: 0})
    client.begin().read_head()
    eventually(lambda: gateway.status()["connections"] == 0)


def test_a_reset_cancels_the_attempt_and_leaves_the_queue(upstream, serve):
    service = upstream(lambda exchange: None)
    gateway = serve(service, service={"concurrency": {"max": 1}, "linger": "50ms"})
    client = connect(gateway)
    sent, queued = client.begin(), client.begin()
    gateway.wait_for_queue(1)
    queued.reset()
    gateway.wait_for_queue(0)
    sent.reset()
    eventually(lambda: service.count == 1 and service.open_connections == 0)
    service.handler = reply()
    assert client.get().outcome == "200"


def test_a_caller_who_only_opens_and_resets_loses_the_connection(upstream, serve):
    gateway = serve(upstream(), route={"concurrency": {"max": 1}}, service={"linger": "50ms"})
    client = connect(gateway)
    head = [(":method", "GET"), (":scheme", "http"), (":authority", "a"), (":path", "/")]
    with contextlib.suppress(OSError), client.sending() as h2:
        for stream in range(1, 6000, 2):
            h2.send_headers(stream, head, end_stream=True)
            h2.reset_stream(stream, ErrorCodes.CANCEL)
    client.wait_until(lambda: client.goaways or client.closed)
    assert connect(gateway).get().outcome == "200"


def test_expect_continue_and_early_hints_are_interim_heads(upstream, serve):
    def handle(exchange):
        exchange.send("HTTP/1.1 103 Early Hints\r\nLink: </style.css>\r\n\r\n")
        exchange.reply()

    client = connect(serve(upstream(handle)))
    stream = client.open("POST", headers={"Expect": "100-continue", "Content-Length": 4})
    client.wait_until(lambda: stream.interim)
    stream.send("body")
    stream.end()
    assert stream.response().status == 200 and [each.status for each in stream.interim] == [100, 103]


def test_a_preface_may_come_in_pieces(upstream, serve):
    client = serve(upstream()).connect()
    for piece in (b"P", b"RI * HTTP/2.0\r\n", b"\r\n", b"SM\r\n\r\n\0\0\0\4\0\0\0\0\0"):
        client.send(piece)
        time.sleep(0.03)
    assert client.read(9)[3] == 4  # SETTINGS


@pytest.mark.threads
def test_a_drain_says_goaway_and_finishes_the_streams_under_way(upstream, serve):
    gate = Gate(reply(body=BLOCK * 8))
    service = upstream(gate)
    gateway = serve(service, service={"concurrency": {"max": 2}})
    busy, idle = connect(gateway), connect(gateway)
    streams = [busy.begin("POST", body="body") for _ in range(4)]
    gateway.wait_for_queue(2)
    gateway.terminate()
    busy.wait_until(lambda: busy.goaways)
    idle.wait_until(lambda: idle.closed)
    gate.open()
    assert [len(stream.response().body) for stream in streams] == [8 * len(BLOCK)] * 4
    gateway.wait_for_exit()
    assert {each.error_code for each in busy.goaways + idle.goaways} == {ErrorCodes.NO_ERROR}
    assert idle.goaways and busy.goaways[-1].last_stream_id >= streams[-1].id


def test_a_long_connection_sees_a_reload(upstream, serve):
    gateway = serve(upstream(), routes=[{"path": "/old"}])
    client = connect(gateway)
    assert client.get("/new").outcome == "404 no_route"
    gateway.config["routes"].append({"path": "/new", "upstream": "service"})
    gateway.reload()
    eventually(lambda: client.get("/new").outcome == "200")
