"""What is tried again, how often and when; and that a write runs once."""

import email.utils
import time

import pytest

from harness import Stopwatch, at_once, reply, slow


def failing(times, failure=reply(503, "down")):
    return lambda exchange: (failure if exchange.number <= times else reply())(exchange)


def reset(exchange):
    exchange.reset()


@pytest.mark.parametrize("failure", [reply(502), reply(503), reply(504), reset],
                         ids=["502", "503", "504", "reset"])
def test_a_failed_read_is_tried_again_and_says_so(upstream, serve, failure):
    service = upstream(failing(2, failure))
    assert serve(service).get().outcome == "200"
    assert [request["X-Attempt"] for request in service.requests] == [None, "2", "3"]


@pytest.mark.parametrize("retry, attempts", [({}, 3), ({"attempts": 5}, 5), ("off", 1)])
def test_after_the_last_attempt_the_upstreams_own_reply_stands(upstream, serve, retry, attempts):
    service = upstream(lambda exchange: exchange.reply(503, f"down {exchange.number}", {"X-Why": "disk"}))
    response = serve(service, service={"retry": retry} if retry else {}).get()
    assert (response.outcome, response.text, response["X-Why"]) == ("503", f"down {attempts}", "disk")
    assert service.count == attempts


def test_retry_on_chooses_the_failures(upstream, serve):
    service = upstream(lambda exchange: exchange.reply(int(exchange.request.target[1:])))
    gateway = serve(service, service={"retry": {"on": [500], "attempts": 2}})
    gateway.get("/500")
    gateway.get("/503")
    assert service.targets == ["/500", "/500", "/503"]


def test_a_route_overrides_its_upstreams_retries(upstream, serve):
    service = upstream(reply(503))
    gateway = serve(service, routes=[{"path": "/once", "retry": "off"}, {"path": "/"}])
    gateway.get("/once")
    gateway.get("/")
    assert service.targets == ["/once", "/", "/", "/"]


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
@pytest.mark.parametrize("failure, outcome", [(reply(503), "503"), (reset, "502 outcome_unknown")],
                         ids=["503", "reset"])
def test_a_write_that_the_upstream_saw_runs_once(upstream, serve, method, failure, outcome):
    service = upstream(failure)
    assert serve(service).request(method, headers={"Idempotency-Key": "k"}, body="pay").outcome == outcome
    assert service.count == 1


def test_a_write_that_nobody_saw_moves_to_another_endpoint(upstream, serve):
    dead, live = upstream(), upstream()
    dead.stop()
    gateway = serve(dead, live)
    assert {gateway.post(body="x" * 300_000).outcome for _ in range(8)} == {"200"}
    assert [len(request.body) for request in live.requests] == [300_000] * 8


def test_a_write_that_nobody_saw_is_not_called_unknown(upstream, serve):
    dead = upstream()
    dead.stop()
    assert serve(dead).post().outcome == "502 upstream_failed"


@pytest.mark.parametrize("keys, key, attempts", [
    ({"route": {"idempotent": True}}, None, 2),
    ({"route": {"upstream_deduplicates": True}}, "k1", 2),
    ({"route": {"upstream_deduplicates": True}}, None, 1),
    ({"service": {"unprocessed": [503]}}, None, 2),
    ({"service": {"unprocessed": [429]}}, None, 1),
])
def test_a_write_is_resent_only_on_the_operators_word(upstream, serve, keys, key, attempts):
    service = upstream(failing(1))
    serve(service, **keys).post(headers={"Idempotency-Key": key}, body="pay")
    assert [(r.text, r["Idempotency-Key"]) for r in service.requests] == [("pay", key)] * attempts


def test_a_body_too_large_to_keep_is_never_resent_in_part(upstream, serve):
    service = upstream(failing(1))
    response = serve(service, route={"idempotent": True}).post(body=b"x" * 20_000_000)
    assert response.outcome == "503"
    assert [len(request.body) for request in service.requests] == [20_000_000]


def test_backoff_doubles_within_its_jitter(upstream, serve):
    service = upstream(reply(503))
    serve(service, service={"retry": {"base": "200ms", "jitter": "10%"}}).get()
    first, second, third = (request.at for request in service.requests)
    assert second - first > 0.17 and third - second > 0.35


def test_no_retry_waits_past_the_deadline(upstream, serve):
    service = upstream(reply(503))
    gateway = serve(service, service={"retry": {"base": "20s", "cap": "20s", "jitter": "10%"}},
                    route={"deadline": "10s"})
    watch = Stopwatch()
    assert gateway.get().outcome == "503"
    assert watch.seconds < 5 and service.count == 1


def http_date(from_now):
    return email.utils.formatdate(time.time() + from_now, usegmt=True)


@pytest.mark.parametrize("status, value, least, most", [
    (503, lambda: "1", 1, 5),
    (429, lambda: "1", 1, 5),
    (503, lambda: http_date(2), 0.9, 6),
    (503, lambda: http_date(-3600), 0, 0.9),
    (503, lambda: "soon", 0, 0.9),
], ids=["seconds", "on 429", "a date", "a past date", "junk"])
def test_retry_after_sets_the_wait(upstream, serve, status, value, least, most):
    service = upstream(failing(1, lambda exchange: exchange.reply(status, headers={"Retry-After": value()})))
    assert serve(service).get().outcome == "200"
    assert least <= service.requests[1].at - service.requests[0].at < most


@pytest.mark.parametrize("value", ["3600", "9" * 30])
def test_a_retry_after_that_does_not_fit_is_relayed_at_once(upstream, serve, value):
    service = upstream(reply(503, headers={"Retry-After": value}))
    gateway, watch = serve(service), Stopwatch()
    response = gateway.get()
    assert (response.outcome, response["Retry-After"], service.count) == ("503", value, 1)
    assert watch.seconds < 5


@pytest.mark.threads
def test_the_budget_bounds_retries_across_workers(upstream, serve):
    service = upstream(reply(503))
    retry = {"budget": "20%", "min_per_second": 0, "base": "1ms"}
    gateway = serve(service, workers=4, service={"retry": retry, "breaker": "off"})
    at_once(8, lambda _: [gateway.get() for _ in range(25)])
    assert 200 < service.count <= 240


def test_a_retry_takes_a_slot_like_any_attempt(upstream, serve):
    def only_retries_succeed(exchange):
        exchange.reply(200 if "X-Attempt" in exchange.request else 503)
    service = upstream(slow(0.01, only_retries_succeed))
    gateway = serve(service, service={"concurrency": {"max": 2}, "retry": {"base": "1ms"}, "breaker": "off"})
    assert at_once(8, lambda _: gateway.get().outcome) == ["200"] * 8
    assert service.peak <= 2


def test_a_request_that_is_already_a_retry_is_not_retried(upstream, serve):
    service = upstream(reply(503))
    serve(service).get(headers={"X-Attempt": 2})
    assert service.count == 1


def test_a_reply_that_forbids_retries_is_obeyed(upstream, serve):
    service = upstream(reply(503, headers={"Stopbank-Retry": "no"}))
    serve(service).get()
    assert service.count == 1


@pytest.mark.parametrize("failure", [reply(503), reset], ids=["503", "reset"])
def test_chained_gateways_do_not_multiply_attempts(upstream, serve, failure):
    service = upstream(failure)
    assert serve(serve(serve(service))).get().status in (502, 503)
    assert 3 <= service.count <= 3 + 2 + 2


def test_chained_gateways_share_one_deadline(upstream, serve):
    service = upstream()
    serve(serve(service), route={"deadline": "5s", "reserve": "1s"}).get()
    assert 3000 < int(service.last["X-Timeout-Ms"]) <= 4000
