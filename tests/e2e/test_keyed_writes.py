"""Writes with an Idempotency-Key. The upstream's own list of requests is the judge."""

import json
import random
import signal

import grpc
import pytest

from harness import PATIENCE, Gate, at_once, chunk, command, eventually, holds_for, reply, sql
from harness.http2 import Http2Upstream
from test_grpc import GRPC, Service, call


def numbered(exchange):
    exchange.reply(201, f"order {exchange.number}", {"X-Order": exchange.number})


def pay(gateway, key="k", body="pay", customer="ann", target="/", **headers):
    return gateway.post(target, {"Idempotency-Key": key, "X-Customer": customer} | headers, body)


def settled(gateway, **request):
    """The first answer to a repeat that is not `key_in_progress`."""
    return eventually(lambda: [answer] if (answer := pay(gateway, **request)).outcome != "409 key_in_progress"
                      else None)[0]


def keys(gateway, *words):
    return command("keys", *words, "--admin", gateway.admin_address)


@pytest.fixture
def keyed(serve, upstream, store):
    def start(handler=numbered, route=None, service=None, **idempotency):
        ledger = upstream(handler)
        route = {"idempotency": {"per": ["X-Customer"]} | idempotency} | (route or {})
        return serve(ledger, store=store, route=route, service=service), ledger
    return start


@pytest.mark.threads
def test_a_repeat_gets_the_stored_reply_even_after_a_crash(keyed, launch):
    gateway, ledger = keyed(route={"response_headers": {"add": {"X-Edge": "1"}}})
    first = pay(gateway)
    gateway.kill()
    again = pay(launch(gateway.config), key='"k"')
    assert (first.status, first["Idempotent-Replayed"]) == (201, None)
    assert (again.status, again.text, again["X-Order"], again["X-Edge"]) == (201, "order 1", "1", "1")
    assert again["Idempotent-Replayed"] == "true"
    assert [(request.text, request["Idempotency-Key"]) for request in ledger.requests] == [("pay", "k")]


@pytest.mark.threads
def test_of_many_at_once_on_two_gateways_one_is_executed(keyed, launch):
    gate = Gate(numbered)
    one, ledger = keyed(gate)
    two = launch(one.config)
    first = one.begin("POST", "/", {"Idempotency-Key": "k", "X-Customer": "ann"}, "pay")
    ledger.wait_for(1)
    assert set(at_once(8, lambda n: pay([one, two][n % 2]).outcome)) == {"409 key_in_progress"}
    gate.open()
    assert first.response().status == 201
    outcomes = at_once(24, lambda n: pay([one, two][n % 2], key=f"race{n // 8}").outcome)
    assert set(outcomes) <= {"201", "409 key_in_progress"} and ledger.count == 4


def test_keys_are_kept_by_owner_and_payload(keyed):
    gateway, ledger = keyed()
    assert pay(gateway).text == "order 1"
    assert pay(gateway, body="pay more").outcome == pay(gateway, target="/?x").outcome == "422 key_reused"
    assert pay(gateway, customer="bob", body="his own").text == "order 2"
    # It may be the first caller, with a refreshed token.
    assert pay(gateway, customer="cy").outcome == pay(gateway, Host="other.test").outcome == "422 key_reused"
    elsewhere = gateway.connect("127.0.0.2")
    elsewhere.begin("POST", "/", {"Idempotency-Key": "k", "X-Customer": "ann"}, "pay")
    assert elsewhere.response().text == "order 1"
    assert ledger.count == 2


def test_what_is_refused_before_the_store(keyed):
    gateway, ledger = keyed(required=True, route={"max_body": "1KiB"})
    assert {pay(gateway, key=None).outcome, pay(gateway, key="").outcome,
            pay(gateway, customer=None).outcome} == {"400 key_required"}
    assert {pay(gateway, key=key).outcome for key in ("k" * 256, '"a"b"', '""', "é")} == {"400 bad_request"}
    assert pay(gateway, body="x" * 1025).outcome == "413 body_too_large"
    assert ledger.count == 0
    assert gateway.get().status == gateway.get(headers={"Idempotency-Key": "k"}).status == 201


def test_an_error_is_stored_but_an_unprocessed_status_frees_the_key(keyed):
    gateway, ledger = keyed(reply(429), service={"unprocessed": [429], "retry": "off"})
    assert pay(gateway).status == 429
    ledger.handler = reply(500)
    assert pay(gateway).status == 500
    ledger.handler = numbered
    assert pay(gateway).status == 500 and ledger.count == 2


def test_a_request_that_never_arrived_frees_its_key_and_repeats_need_no_upstream(keyed):
    gateway, ledger = keyed(service={"breaker": {"window": 2, "min_calls": 2, "open_for": "1s", "probes": 1}})
    pay(gateway, key="earlier")
    ledger.stop()
    eventually(lambda: pay(gateway).outcome == "503 breaker_open")
    assert pay(gateway, key="earlier").text == "order 1"
    ledger.start()
    eventually(lambda: pay(gateway).text == "order 2")


def test_the_rate_limit_comes_before_the_record(keyed, store):
    gateway, _ = keyed(route={"rate_limit": {"rate": "1/h"}})
    assert [pay(gateway, key=key).outcome for key in "aab"] == ["201", "429 rate_limited", "429 rate_limited"]
    assert sql(store, "SELECT name FROM stopbank_keys") == "a"


@pytest.mark.parametrize("caller_leaves", [False, True])
def test_a_late_answer_is_recorded_for_the_retry(keyed, caller_leaves):
    gate = Gate(reply(201, "late" * 30_000))
    gateway, ledger = keyed(gate, route={"deadline": "10s" if caller_leaves else "1500ms"},
                            service={"linger": "10ms"})
    caller = gateway.begin("POST", "/", {"Idempotency-Key": "k", "X-Customer": "ann"}, "pay")
    ledger.wait_for(1)
    caller.reset() if caller_leaves else None
    assert caller_leaves or caller.response().outcome == "504 outcome_unknown"
    eventually(lambda: gateway.upstream()["slots"] == 0)
    assert pay(gateway).outcome == "409 key_in_progress"
    gate.open()
    assert settled(gateway).text == "late" * 30_000 and ledger.count == 1


def test_an_unknown_key_stays_until_an_operator_resolves_it(keyed):
    gateway, ledger = keyed(lambda exchange: exchange.reset(), keep="50ms", service={"breaker": "off"})
    assert [pay(gateway, key=key, target="/?secret").outcome for key in "ab"] == ["502 outcome_unknown"] * 2
    ledger.handler = numbered
    holds_for(0.6, lambda: pay(gateway, key="a", target="/?secret").outcome == "409 outcome_unknown")
    eventually(lambda: gateway.metric("stopbank_keys_unknown") == 2)
    assert "secret" not in keys(gateway, "list").stdout
    ids = {each["key"]: each["id"] for each in json.loads(keys(gateway, "list", "--json").stdout)["keys"]}
    assert keys(gateway, "resolve", ids["a"]).returncode == 2
    assert keys(gateway, "resolve", ids["a"], "--not-executed").returncode == 0
    assert keys(gateway, "resolve", ids["a"], "--executed").returncode == 1
    assert pay(gateway, key="a", target="/?secret").text == "order 3"


def test_an_operator_can_supply_the_reply(keyed):
    gateway, ledger = keyed(lambda exchange: None, route={"deadline": "1500ms"}, listen_for="50ms")
    assert pay(gateway).outcome == "504 outcome_unknown"
    assert settled(gateway).outcome == "409 outcome_unknown"
    [unknown] = gateway.admin("GET", "/keys").json["keys"]
    assert gateway.admin("POST", f"/keys/{unknown['id']}", body='{"executed": "no"}').status == 400
    keys(gateway, "resolve", unknown["id"], "--executed", "--status", "201", "--body", '{"order": 7}')
    assert pay(gateway).json == {"order": 7} and ledger.count == 1


def test_an_upstream_that_deduplicates_gets_an_unknown_key_again(keyed):
    gateway, ledger = keyed(lambda exchange: exchange.reset(), service={"retry": "off", "breaker": "off"},
                            route={"upstream_deduplicates": True})
    assert pay(gateway).outcome == "502 outcome_unknown"
    ledger.handler = reply(409, "still running")
    assert pay(gateway).text == "still running"
    ledger.handler = numbered
    assert pay(gateway).text == pay(gateway).text == "order 3"


@pytest.mark.parametrize("size", [2_000, 3_000_000])
def test_a_reply_too_large_to_keep_is_delivered_and_never_executed_again(keyed, size):
    gateway, ledger = keyed(reply(201, "x" * size), max_reply_bytes="1KiB")
    assert pay(gateway, body="y" * size).text == "x" * size
    again = settled(gateway, body="y" * size)
    assert again.outcome == "409 reply_not_kept" and "201" in again.text
    assert [request.text for request in ledger.requests] == ["y" * size]


def test_a_reply_that_breaks_off_is_not_passed_off_as_whole(keyed):
    def die(exchange):
        exchange.begin_chunks(201)
        exchange.send(chunk("half"))
        exchange.close()

    gateway, ledger = keyed(die)
    with pytest.raises(ConnectionError):
        pay(gateway)
    assert settled(gateway).outcome == "409 reply_not_kept" and ledger.count == 1


def test_a_very_long_host_has_keys_like_any_other(serve, upstream, store):
    gateway = serve(upstream(numbered), store=store, route={"idempotency": {"per": ["X-Customer"]}})
    host = random.Random(1).randbytes(3000).hex()
    assert [pay(gateway, Host=host).text for _ in range(2)] == ["order 1", "order 1"]
    assert pay(gateway, Host=host + "b").outcome == "422 key_reused"


def test_the_gateways_own_end_of_a_grpc_call_is_not_kept_as_the_reply(serve, upstream, tmp_path):
    service = upstream(lambda exchange: exchange.begin_chunks(headers=GRPC), kind=Http2Upstream)
    gateway = serve(service, service={"protocol": "http2"}, store=str(tmp_path / "s.db"),
                    route={"idempotency": {"per": ["X-Customer"]}})
    headers = {"grpc-timeout": "1500m", "Idempotency-Key": "k", "X-Customer": "ann"}
    assert ("grpc-status", "4") in call(gateway, headers=headers).response().trailers
    assert call(gateway, headers=headers).response()["Stopbank-Refusal"] == "reply_not_kept"


def test_a_grpc_call_is_replayed_with_its_trailers(serve, tmp_path):
    def handle(requests, context):
        context.set_trailing_metadata([("receipt", "7")])
        yield from requests

    service = Service(handle)
    gateway = serve(service, store=str(tmp_path / "s.db"), service={"protocol": "http2"},
                    route={"idempotency": {"shared": True}})
    with grpc.insecure_channel(gateway.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary("/bank.Accounts/Pay").with_call
        answers = [call(b"pay", PATIENCE, [("idempotency-key", "k")]) for _ in range(2)]
    service.stop()
    assert {(body, dict(end.trailing_metadata())["receipt"]) for body, end in answers} == {(b"pay", "7")}
    assert len(service.calls) == 1


def test_a_record_expires(keyed, store):
    gateway, _ = keyed(keep="100ms")
    pay(gateway)
    eventually(lambda: pay(gateway, body="another").text == "order 2")
    eventually(lambda: sql(store, "SELECT count(*) FROM stopbank_keys") == "0")


def test_recovery_takes_the_claims_of_the_dead_and_not_of_the_stopped(keyed, launch):
    gate = Gate(numbered)
    stopped, ledger = keyed(gate)
    dead, watcher = launch(stopped.config), launch(stopped.config)
    callers = [gateway.begin("POST", "/", {"Idempotency-Key": key, "X-Customer": "ann"}, "pay")
               for gateway, key in ((stopped, "stopped"), (dead, "dead"))]
    ledger.wait_for(2)

    def stop_between_commits():
        stopped.process.send_signal(signal.SIGSTOP)
        if pay(watcher, key="stopped").outcome == "409 key_in_progress":
            return True
        stopped.process.send_signal(signal.SIGCONT)

    eventually(stop_between_commits)
    try:
        dead.kill()
        assert settled(watcher, key="dead").outcome == "409 outcome_unknown"
        assert pay(watcher, key="stopped").outcome == "409 key_in_progress"
    finally:
        stopped.process.send_signal(signal.SIGCONT)
    gate.open()
    assert callers[0].response().text == pay(watcher, key="stopped").text and ledger.count == 2
