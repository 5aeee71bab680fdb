"""Rate limits, and the fields that tell callers about them."""

import re
from collections import Counter

import pytest

from harness import Stopwatch, at_once, eventually, reply

REFUSED = "429 rate_limited"


def hourly(burst, **keys):
    """So slow that nothing is refilled during a test."""
    return {"rate": f"{burst}/h", "burst": burst} | keys


def parameters(field):
    assert re.fullmatch(r'"[^"]+"(;\w+=\d+)+', field), field
    return {name: int(value) for name, value in re.findall(r";(\w+)=(\d+)", field)}


def test_a_refusal_says_when_to_come_back(upstream, serve):
    service = upstream()
    client = serve(service, route={"rate_limit": hourly(2)}).connect()
    assert [client.get().outcome for _ in range(2)] == ["200", "200"]
    response = client.get()
    state, policy = parameters(response["RateLimit"]), parameters(response["RateLimit-Policy"])
    assert response.outcome == REFUSED and service.count == 2
    assert policy == {"q": 2, "w": 3600}
    assert state["r"] == 0 and 1700 < state["t"] <= int(response["Retry-After"])


def test_admitted_callers_see_what_remains(upstream, serve):
    gateway = serve(upstream(), route={"rate_limit": hourly(3)})
    assert [parameters(gateway.get()["RateLimit"])["r"] for _ in range(3)] == [2, 1, 0]


def test_the_bucket_refills(upstream, serve):
    gateway = serve(upstream(), route={"rate_limit": {"rate": "2/s", "burst": 1}})
    eventually(lambda: gateway.get().outcome == REFUSED)
    eventually(lambda: gateway.get().outcome == "200")


@pytest.mark.threads
def test_the_limit_is_exact_across_workers(upstream, serve):
    gateway = serve(upstream(), workers=4, route={"rate_limit": hourly(20)})
    assert Counter(at_once(60, lambda _: gateway.get().outcome)) == {"200": 20, REFUSED: 40}


def test_each_tenant_has_a_bucket_and_the_nameless_share_one(upstream, serve):
    gateway = serve(upstream(), tenant={"header": "X-Tenant"}, route={"rate_limit": hourly(1, per="tenant")})
    statuses = [gateway.get(headers={"X-Tenant": tenant}).status for tenant in ["a", "b", None] * 2]
    assert statuses == [200] * 3 + [429] * 3


@pytest.mark.parametrize("per", ["address", "tenant"])
def test_each_address_has_a_bucket_whatever_it_claims(upstream, serve, per):
    gateway = serve(upstream(), route={"rate_limit": hourly(1, per=per)})
    statuses = [gateway.connect(source).get(headers={"X-Forwarded-For": f"192.0.2.{n}"}).status
                for n, source in enumerate(["127.0.0.2", "127.0.0.3"] * 2)]
    assert statuses == [200, 200, 429, 429]


def test_a_request_that_one_limit_refuses_is_not_charged_to_another(upstream, serve):
    gateway = serve(upstream(), tenant={"header": "X-Tenant"},
                    route={"rate_limit": [hourly(3), hourly(1, per="tenant")]})
    statuses = [gateway.get(headers={"X-Tenant": tenant}).status for tenant in "aaaabcd"]
    assert statuses == [200, 429, 429, 429, 200, 200, 429]


def test_a_waiting_limit_paces_callers(upstream, serve):
    gateway = serve(upstream(), route={"rate_limit": {"rate": "10/s", "burst": 1, "wait": True}})
    watch = Stopwatch()
    assert at_once(6, lambda _: gateway.get().outcome) == ["200"] * 6
    assert watch.seconds > 0.49


def test_a_waiting_limit_refuses_at_once_what_cannot_wait_long_enough(upstream, serve):
    gateway = serve(upstream(), route={"rate_limit": hourly(1, wait=True), "deadline": "60s"})
    assert [gateway.get().outcome for _ in range(2)] == ["200", REFUSED]


def test_a_budgets_rate_is_shared_and_charged_for_each_attempt(upstream, serve):
    service = upstream(reply(503))
    gateway = serve(service, budgets={"quota": {"rate_limit": hourly(4)}}, route={"budgets": ["quota"]},
                    routes=[{"path": "/a"}, {"path": "/b"}])
    assert [gateway.get(path).outcome for path in ("/a", "/b", "/a")] == ["503", "503", REFUSED]
    assert service.targets == ["/a", "/a", "/a", "/b"]


@pytest.mark.parametrize("status", [429, 503])
def test_an_upstream_that_asks_for_a_pause_gets_one_until_it_recovers(upstream, serve, status):
    service = upstream(reply(status, headers={"Retry-After": 20}))
    gateway = serve(service, service={"breaker": "off"}, route={"deadline": "200ms"})
    responses = at_once(20, lambda _: [gateway.get() for _ in range(10)])
    # A probe that is sent late may miss its deadline instead.
    told = ["Retry-After" in response for some in responses for response in some if response.status != 504]
    assert all(told) and len(told) > 100
    assert service.count < 100
    service.handler = reply()
    eventually(lambda: {gateway.get().outcome for _ in range(10)} == {"200"})
