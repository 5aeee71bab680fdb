"""Keys and jobs outlive changes to routes, and to the schema."""

import re
from pathlib import Path

import pytest

from harness import Gate, at_once, eventually, holds_for, reply, sql
from test_auth import ALICE, AUTH, by_token
from test_jobs import accepted, reaches
from test_keyed_writes import numbered, pay

KEYED = {"idempotency": {"per": ["X-Customer"]}}
JOBS = {"jobs": {}}


def with_routes(gateway, *routes):
    return gateway.config | {"routes": [{"upstream": "service", "path": "/"} | route for route in routes]}


@pytest.mark.parametrize("change", [{"name": "renamed"}, {"path": "/pay"}, {"methods": ["POST"]}])
def test_a_repeat_finds_its_record_under_another_route(serve, upstream, store, change):
    ledger = upstream(numbered)
    gateway = serve(ledger, store=store, route=KEYED)
    assert pay(gateway, target="/pay").text == "order 1"
    gateway.reload(with_routes(gateway, KEYED | change))
    assert pay(gateway, target="/pay").text == "order 1"
    assert pay(gateway, target="/pay", customer="bob").outcome == "422 key_reused"
    assert ledger.count == 1


def test_gateways_that_name_a_route_differently_execute_a_key_once(serve, launch, upstream, store):
    ledger = upstream(numbered)
    one = serve(ledger, store=store, route=KEYED)
    two = launch(with_routes(one, KEYED | {"name": "renamed"}))
    at_once(32, lambda n: pay([one, two][n % 2], key=f"race{n // 4}"))
    assert ledger.count == 8


def test_an_unknown_key_is_retaken_and_settled_under_another_route(serve, upstream, store):
    ledger = upstream(lambda exchange: exchange.reset())
    route = KEYED | {"upstream_deduplicates": True, "retry": "off"}
    gateway = serve(ledger, store=store, route=route)
    assert pay(gateway).outcome == "502 outcome_unknown"
    gateway.reload(with_routes(gateway, route | {"name": "renamed"}))
    ledger.handler = numbered
    eventually(lambda: pay(gateway).text == "order 2")
    assert pay(gateway).text == "order 2"


def test_routes_and_hosts_still_have_keys_of_their_own(serve, upstream, store):
    gateway = serve(upstream(numbered), store=store, route=KEYED,
                    routes=[{"path": "/", "host": "a.test"}, {"path": "/", "host": "b.test"}, {"path": "/c"}])
    answers = [pay(gateway, Host="a.test"), pay(gateway, Host="b.test"), pay(gateway, target="/c")]
    assert [answer.text for answer in answers] == ["order 1", "order 2", "order 3"]


def test_jobs_follow_their_requests_to_new_routes_of_the_same_upstream(serve, launch, upstream, store):
    ledger, other = upstream(), upstream()
    ledger.stop()
    gateway = serve(ledger, store=store, route=JOBS, upstreams={"other": {"endpoints": [other.address]}})
    # More than one batch has nowhere to go, and is ahead in the line.
    at_once(4, lambda _: [accepted(gateway, "work", "/elsewhere") for _ in range(130)])
    urls = [accepted(gateway, "work", path, **{"Idempotency-Key": path}) for path in ("/a", "/b")]
    gateway.stop()
    ledger.start()
    gateway = launch(with_routes(gateway, JOBS | {"path": "/a"}, JOBS | {"path": "/b"},
                                 JOBS | {"path": "/elsewhere", "upstream": "other"}))
    assert all(reaches(gateway, url, "succeeded") for url in urls)
    assert accepted(gateway, "work", "/a", **{"Idempotency-Key": "/a"}) == urls[0]
    assert (sorted(ledger.targets), other.count) == (["/a", "/b"], 0)
    eventually(lambda: gateway.metric("stopbank_jobs_depth", route="/") == 520)
    gateway.reload(with_routes(gateway, JOBS | {"name": "all"}))
    ledger.wait_for(522)
    eventually(lambda: gateway.metric("stopbank_jobs_depth") == gateway.metric("stopbank_jobs_bytes") == 0)
    assert ledger.count == 522


def test_jobs_stay_with_a_route_that_some_gateway_still_has(serve, launch, upstream, store):
    ledger = upstream(Gate())
    old = serve(ledger, store=store, route={"jobs": {"concurrency": 1}})
    urls = [accepted(old) for _ in range(2)]
    eventually(lambda: sql(store, "SELECT route FROM stopbank_lines") == "/")
    new = launch(with_routes(old, JOBS | {"name": "renamed"}))
    ledger.wait_for(1)
    holds_for(0.8, lambda: ledger.count == 1)
    ledger.handler = reply()
    old.kill()
    reaches(new, urls[1], "succeeded")


def test_a_job_stays_behind_authentication_when_its_route_changes(serve, upstream, tmp_path):
    route = {"jobs": {"per": ["X-User"]}, "auth": AUTH}
    gateway = serve(upstream(), store=str(tmp_path / "s.db"), route=route,
                    upstreams={"auth": {"endpoints": [upstream(by_token).address]}})
    url = accepted(gateway, **ALICE)
    reaches(gateway, url, "succeeded", **ALICE)
    gateway.reload(with_routes(gateway, route | {"name": "renamed"}))
    assert [gateway.get(url, who).status for who in (ALICE, {"X-User": "alice"})] == [200, 401]
    gateway.reload(with_routes(gateway, JOBS | {"path": "/other"}))
    assert gateway.get(url, {"X-User": "alice"}).status == 404
    gateway.reload(with_routes(gateway, JOBS | {"name": "open"}))
    assert gateway.get(url, {"X-User": "alice"}).status == 404


def test_an_anonymous_job_gains_no_identity_from_a_route_with_authentication(serve, upstream, store):
    ledger = upstream()
    ledger.stop()
    gateway = serve(ledger, store=store, route=JOBS | {"request_headers": {"remove": ["X-User"]}},
                    upstreams={"auth": {"endpoints": [upstream(by_token).address]}})
    accepted(gateway, **{"X-User": "admin"})
    gateway.reload(with_routes(gateway, JOBS | {"name": "private", "auth": AUTH}))
    eventually(lambda: sql(store, "SELECT route FROM stopbank_lines") == "private")
    holds_for(1, lambda: sql(store, "SELECT route FROM stopbank_jobs") == "/")
    gateway.reload(with_routes(gateway, JOBS | {"auth": AUTH}))
    ledger.start()
    ledger.wait_for(1)
    assert "X-User" not in ledger.last


@pytest.mark.parametrize("name", ["first", "renamed"])
def test_a_store_of_the_first_release_opens_whole(serve, upstream, store, name):
    dump = Path(__file__).with_name("first_release_store.sql").read_text()
    if store.startswith("postgres://"):
        dump = re.sub(r"X'(\w*)'", r"'\\x\1'", dump)
    sql(store, f"BEGIN; {dump} COMMIT")
    finished, waiting = ("/.stopbank/jobs/" + found.lower()
                         for found in re.findall(r"stopbank_jobs VALUES\(.{2,3}?([0-9a-f]{48})'", dump))
    ledger, ann = upstream(), {"Host": "shop.test", "X-Customer": "ann"}
    gateway = serve(ledger, store=store, route=KEYED | JOBS | {"name": name})
    assert pay(gateway, key="done", Host="shop.test").text == "receipt"
    assert pay(gateway, key="unknown", Host="shop.test").outcome == "409 outcome_unknown"
    assert accepted(gateway, "waiting", **ann | {"Idempotency-Key": "job"}) == waiting
    assert reaches(gateway, finished, "succeeded", **ann)["result"]["body"] == "receipt"
    reaches(gateway, waiting, "succeeded", **ann)
    assert [request.text for request in ledger.requests] == ["waiting"]
    if name == "renamed":
        assert pay(gateway, key="done", Host="other.test").status == 200
