"""Time left is bounded and passed on, and a caller who leaves takes its work along."""

import time

import pytest

from harness import Gate, Stopwatch, eventually, holds_for, reply, slow


def hang(exchange):
    pass


def time_left(request):
    return int(request["X-Timeout-Ms"])


def test_a_silent_upstream_gets_504_at_the_deadline(upstream, serve):
    client = serve(upstream(hang), route={"deadline": "400ms"}).connect()
    watch = Stopwatch()
    assert client.get().outcome == "504 deadline_exceeded"
    assert 0.39 < watch.seconds < 3


def test_an_unanswered_write_has_an_unknown_outcome(upstream, serve):
    service = upstream(hang)
    assert serve(service, route={"deadline": "500ms"}).post().outcome == "504 outcome_unknown"
    service.wait_for(1)


def test_a_head_that_never_ends_does_not_stop_the_clock(upstream, serve):
    def dribble(exchange):
        exchange.send("HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 200 OK\r\nX-Slow: ")
        for _ in range(400):
            exchange.send("x")
            time.sleep(0.05)
    client = serve(upstream(dribble), route={"deadline": "400ms"}).begin()
    while (response := client.response()).status < 200:
        pass
    assert response.outcome == "504 deadline_exceeded"


def test_a_late_reply_never_answers_a_later_request(upstream, serve):
    gate = Gate(reply(body="late"))
    service = upstream(gate)
    client = serve(service, service={"concurrency": {"max": 5}}).connect()
    assert client.get(headers={"X-Timeout-Ms": 300}).status == 504
    service.wait_for(1)
    service.handler = slow(0.1, reply(body="fresh"))
    client.begin()
    gate.open()
    assert [client.response().text, client.get().text] == ["fresh", "fresh"]


@pytest.mark.parametrize("route, expected", [
    ({}, 15_000),
    ({"deadline": "10s", "reserve": "3s"}, 7000),
    ({"deadline": "10s", "attempt_timeout": "4s"}, 4000),
])
def test_the_upstream_is_told_its_time(upstream, serve, route, expected):
    service = upstream()
    serve(service, route=route).get()
    assert expected - 1000 < time_left(service.last) <= expected


def test_a_caller_can_shorten_the_deadline_but_not_extend_it(upstream, serve):
    service = upstream()
    gateway = serve(service, route={"deadline": "10s"})
    for headers, expected in [
        ({"X-Timeout-Ms": "3000"}, 3000),
        ({"grpc-timeout": "4S"}, 4000),
        ({"grpc-timeout": "4000000u"}, 4000),
        ({"x-envoy-expected-rq-timeout-ms": "5000"}, 5000),
        ({"X-Timeout-Ms": "8000", "grpc-timeout": "2000m", "x-envoy-expected-rq-timeout-ms": "6000"}, 2000),
        ({"X-Timeout-Ms": ["8000", "3000"]}, 3000),
        ({"X-Timeout-Ms": "60000"}, 10_000),
        ({"X-Timeout-Ms": "9" * 30}, 10_000),
        ({"grpc-timeout": "99999999H"}, 10_000),
    ]:
        assert gateway.get(headers=headers).status == 200, headers
        assert expected - 1000 < time_left(service.last) <= expected, headers


def test_a_timeout_that_is_no_number_does_not_change_the_deadline(upstream, serve):
    service = upstream()
    gateway = serve(service, route={"deadline": "10s"})
    for junk in ("soon", "-5", "", "1e3"):
        assert gateway.get(headers={"X-Timeout-Ms": junk}).status in (200, 400)
    assert all(9000 < time_left(request) <= 10_000 for request in service.requests)


def test_other_timeout_fields_are_rewritten_only_when_present(upstream, serve):
    service = upstream()
    gateway = serve(service, route={"deadline": "5s"})
    gateway.get(headers={"grpc-timeout": "1H", "x-envoy-expected-rq-timeout-ms": "60000"})
    grpc = service.last["grpc-timeout"]
    assert 4000 < int(grpc[:-1]) * {"S": 1000, "m": 1, "u": 0.001}[grpc[-1]] <= 5000
    assert 4000 < int(service.last["x-envoy-expected-rq-timeout-ms"]) <= 5000
    gateway.get()
    assert "grpc-timeout" not in service.last and "x-envoy-expected-rq-timeout-ms" not in service.last


def test_a_request_with_no_time_left_is_not_sent(upstream, serve):
    service = upstream()
    assert serve(service).post(headers={"X-Timeout-Ms": 0}).outcome == "504 deadline_exceeded"
    assert service.count == 0


def test_time_in_the_queue_is_taken_from_the_upstreams(upstream, serve):
    gate = Gate()
    service = upstream(gate)
    gateway = serve(service, service={"concurrency": {"max": 1}}, route={"deadline": "10s"})
    gateway.begin()
    service.wait_for(1)
    queued = gateway.begin()
    gateway.wait_for_queue(1)
    time.sleep(0.25)
    gate.open()
    assert queued.response().status == 200
    assert time_left(service.last) <= 9750


def test_an_attempt_that_times_out_is_retried(upstream, serve):
    service = upstream(lambda exchange: exchange.number > 1 and exchange.reply())
    assert serve(service, route={"deadline": "10s", "attempt_timeout": "1s"}).get().outcome == "200"
    assert service.count == 2


def test_a_caller_who_hangs_up_leaves_the_queue(upstream, serve):
    gate = Gate()
    service = upstream(gate)
    gateway = serve(service, service={"concurrency": {"max": 1}}, route={"deadline": "60s"})
    first = gateway.begin("GET", "/first")
    service.wait_for(1)
    leavers = [gateway.begin("GET", "/closed"), gateway.begin("POST", "/reset", body="body")]
    gateway.wait_for_queue(2)
    leavers[0].close()
    leavers[1].reset()
    gateway.wait_for_queue(0)
    gate.open()
    assert first.response().status == gateway.get("/last").status == 200
    assert service.targets == ["/first", "/last"]


def test_callers_who_hang_up_cancel_their_attempts_and_harm_nobody(upstream, serve):
    cancelled = []
    service = upstream(slow(0.3))
    gateway = serve(service, service={"breaker": {"window": 10, "min_calls": 5}})
    gateway.get()
    service.handler = lambda exchange: cancelled.append(exchange.wire.closed_by_peer(within=5))
    for _ in range(20):
        gateway.begin()
    service.wait_for(21)
    gateway.hang_up()
    eventually(lambda: len(cancelled) == 20 and gateway.upstream()["slots"] == 0)
    assert all(cancelled)
    assert gateway.route()["breaker"] == "closed" and gateway.endpoint_states() == {service.address: "up"}


def test_a_write_whose_caller_hangs_up_is_left_to_finish(upstream, serve):
    service = upstream(hang)
    client = serve(service).begin("POST", body="body")
    service.wait_for(1)
    client.close()
    holds_for(0.5, lambda: service.open_connections == 1)
