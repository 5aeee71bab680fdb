"""Upstreams that speak HTTP/2: sharing their connections, and what may be sent again."""

import pytest
from h2.errors import ErrorCodes

from harness import Gate, at_once, eventually, reply
from harness.http2 import Http2Upstream, Setting


@pytest.fixture
def http2(upstream, serve):
    """http2(handler) gives a gateway of one worker, and its upstream."""
    def start(handler=reply(), service={}, route=None, **options):
        endpoint = upstream(handler, kind=Http2Upstream, **options)
        return serve(endpoint, service={"protocol": "http2"} | service, route=route, workers=1), endpoint
    return start


def first_then_well(handler):
    return lambda exchange: handler(exchange) if exchange.number == 1 else exchange.reply()


def refuse(exchange):
    exchange.reset(ErrorCodes.REFUSED_STREAM)


def go_away_below(exchange):
    exchange.wire.peer.go_away(max(exchange.wire.id - 2, 0))


def test_requests_share_a_connection_and_may_finish_in_any_order(http2):
    gate = Gate(lambda exchange: exchange.reply(body=exchange.request.target))
    gateway, service = http2(gate)
    clients = [gateway.begin(target=f"/{n}") for n in range(20)]
    service.wait_for(20)
    gate.open()
    assert [client.response().text for client in clients] == [f"/{n}" for n in range(20)]
    assert service.connections == 1


def test_the_upstreams_stream_limit_is_kept_without_making_requests_wait(http2):
    gate = Gate()
    gateway, service = http2(first_then_well(reply()), settings={Setting.MAX_CONCURRENT_STREAMS: 2})
    gateway.get()
    service.handler = gate
    clients = [gateway.begin("POST", body="body") for _ in range(2)]
    service.wait_for(3)
    clients.append(gateway.begin("POST", body="body"))
    service.wait_for(4)
    gate.open()
    assert [client.response().outcome for client in clients] == ["200"] * 3 and service.connections == 2


@pytest.mark.parametrize("retry", ["on", "off"])
@pytest.mark.parametrize("unseen", [refuse, go_away_below])
def test_a_write_that_the_upstream_disowns_is_sent_again(http2, unseen, retry):
    gateway, service = http2(first_then_well(unseen), service={"retry": retry})
    assert gateway.post(body="pay").outcome == "200"
    assert [request.body for request in service.requests] == [b"pay", b"pay"]


@pytest.mark.parametrize("unseen", [refuse, go_away_below])
def test_resending_has_an_end_and_the_refusal_admits_no_doubt(http2, unseen):
    gateway, service = http2(unseen)
    response = gateway.post()
    assert response.status in (502, 503) and response["Stopbank-Refusal"] != "outcome_unknown"
    assert 2 <= service.count <= 10


def go_away_then_die(exchange):
    exchange.wire.peer.go_away(exchange.wire.id)
    exchange.close()


@pytest.mark.parametrize("ending", [
    go_away_then_die, lambda exchange: exchange.close(), lambda exchange: exchange.reset(ErrorCodes.CANCEL),
    lambda exchange: exchange.reset(ErrorCodes.INTERNAL_ERROR), lambda exchange: exchange.reset(0),
], ids=["within a goaway", "closed", "cancel", "internal error", "no error"])
def test_a_write_that_may_have_been_seen_is_not(http2, ending):
    gateway, service = http2()
    gateway.get()
    service.handler = ending
    assert (gateway.post().outcome, service.count) == ("502 outcome_unknown", 2)


def test_a_goaway_lets_earlier_streams_finish_while_new_ones_go_elsewhere(http2):
    gate = Gate()

    def leave(exchange):
        exchange.wire.peer.go_away(exchange.wire.id)
        gate(exchange)

    gateway, service = http2(first_then_well(leave))
    early = gateway.begin("POST", body="body")
    service.wait_for(1)
    eventually(lambda: gateway.post().outcome == "200" and service.last.connection == 2)
    gate.open()
    assert early.response().outcome == "200"
    eventually(lambda: service.open_connections == 1)


def test_a_whole_reply_stands_when_the_rest_of_the_upload_is_declined(http2):
    def decline(exchange):
        exchange.reply(413, "too much")
        exchange.reset(ErrorCodes.NO_ERROR)

    gateway, _ = http2(decline, read_bodies=False)
    response = gateway.post(body=bytes(3_000_000))
    assert (response.outcome, response.text) == ("413", "too much")


def test_a_deadline_resets_the_stream_and_keeps_the_connection(http2):
    codes = []
    gateway, service = http2(first_then_well(lambda exchange: codes.append(exchange.wire.wait_for_reset())),
                             service={"linger": "50ms"})
    assert gateway.get(headers={"X-Timeout-Ms": 1000}).outcome == "504 deadline_exceeded"
    assert eventually(lambda: codes) == [ErrorCodes.CANCEL]
    assert (gateway.get().outcome, service.connections) == ("200", 1)


def test_fields_of_an_http1_connection_stay_out_of_http2(http2):
    gateway, service = http2()
    gateway.get(headers={"Connection": "keep-alive, X-Hop, TE", "X-Hop": "1", "TE": "gzip, trailers",
                         "Keep-Alive": "max=9", "X-Mixed-Case": "Kept"})
    assert ("x-mixed-case", "Kept") in service.last.fields and service.last["TE"] == "trailers"
    assert not any(name in service.last for name in ("Connection", "X-Hop", "Keep-Alive"))


@pytest.mark.parametrize("fields", [
    [("x-no-status", "1")], [(":status", "20")], [(":status", "101")],
    [(":status", "200"), ("x-a", "b\r\nc: d")],
    [(":status", "200"), ("transfer-encoding", "chunked")], [(":status", "200"), ("content-length", "x")],
    [(":status", "200")] + [("x-repeated", "x" * 1000)] * 2000,
], ids=lambda fields: repr(fields[-1])[:40])
def test_a_malformed_reply_is_the_upstreams_failure(http2, fields):
    gateway, _ = http2(lambda exchange: exchange.wire.send_head(fields), service={"retry": "off"})
    assert gateway.get().outcome == "502 upstream_failed"


def test_a_reply_shorter_than_its_length_is_not_passed_off_as_whole(http2):
    gateway, _ = http2(reply(body="half", headers={"Content-Length": 8}), service={"retry": "off"})
    try:
        assert gateway.get().outcome == "502 upstream_failed"
    except ConnectionError:
        pass


def test_an_upstream_that_speaks_only_http1_is_a_failure_not_a_hang(upstream, serve):
    service = upstream()
    service._converse = lambda wire, _: wire.send("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
    assert serve(service, service={"protocol": "http2"}).get().outcome == "502 upstream_failed"


def test_an_idle_connection_is_retired_and_a_lost_one_replaced(http2):
    gateway, service = http2(service={"keep_alive": "300ms"})
    gateway.get()
    eventually(lambda: service.open_connections == 0)
    gateway.get()
    service.stop()
    service.start()
    assert gateway.get().outcome == "200"


@pytest.mark.threads
def test_a_hard_limit_counts_streams(upstream, serve):
    service = upstream(kind=Http2Upstream)
    gateway = serve(service, service={"protocol": "http2", "concurrency": {"max": 3}}, workers=4)
    assert set(at_once(30, lambda _: gateway.post().outcome)) == {"200"} and service.peak <= 3
