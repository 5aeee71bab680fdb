"""Four workers act as one gateway."""

import contextlib
import random
import time
from collections import Counter

import pytest

from harness import Client, Load, at_once, eventually, slow

pytestmark = pytest.mark.threads


def test_a_hard_limit_is_exact_and_no_waiter_is_forgotten(upstream, serve):
    service = upstream(slow(0.002))
    gateway = serve(service, workers=4, service={"concurrency": {"max": 3}})
    with Load(gateway.address, callers=24, pause=0) as load:
        load.wait_for_more(1000)
    assert service.peak == 3 and load.outcomes == {"200": service.count}
    eventually(lambda: gateway.route()["requests"] == gateway.route()["useful"] == service.count)


def test_every_caller_gets_its_own_reply_through_a_storm_of_faults(upstream, serve):
    def handle(exchange):
        rng = random.Random(exchange.number)
        time.sleep(rng.choice([0, 0, 0.002, 0.03]))
        fate = rng.random()
        if fate < 0.05:
            exchange.reset()
        elif fate < 0.1:
            exchange.send("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ncut")
            exchange.close()
        else:
            exchange.reply(503 if fate < 0.2 else 200, exchange.request.target)

    endpoints = [upstream(handle) for _ in range(3)]
    gateway = serve(
        *endpoints, workers=4, tenant={"header": "X-Tenant"}, access_log="access.log",
        budgets={"shared": {"concurrency": {"max": 7}}},
        service={"concurrency": {"max": 6}, "queue": {"max_requests": 8}, "budgets": ["shared"],
                 "retry": {"base": "1ms"}, "linger": "20ms"},
        routes=[{"path": "/a", "hedge": {"after": "5ms"}, "fallback": {"cache": {"shared": True}}},
                {"path": "/b", "class": "bulk", "concurrency": {"max": 2}, "attempt_timeout": "20ms"},
                {"path": "/c", "rate_limit": {"rate": "200/s", "per": "tenant", "wait": True},
                 "breaker": {"window": 10, "min_calls": 5, "failure_rate": "30%", "open_for": "20ms"}}])

    def caller(number):
        rng = random.Random(number)
        for n in range(60):
            method = rng.choice(["GET", "GET", "POST"])
            target = f"/{rng.choice('abc')}/{n % 5 if method == 'GET' else f'{number}-{n}'}"
            headers = {"X-Tenant": number % 3, "X-Timeout-Ms": rng.choice([5, 40, 5000])}
            with Client(gateway.address) as client, contextlib.suppress(ConnectionError):
                client.begin(method, target, headers, b"x" * rng.choice([0, 10, 200_000]))
                if rng.random() < 0.15:
                    client.readable(within=rng.random() / 100)
                    rng.choice([client.close, client.reset])()
                    continue
                response = client.response()
                assert "Stopbank-Refusal" in response or response.text == target
            if number == 0:
                gateway.reload()
                gateway.samples()

    at_once(16, caller)
    writes = Counter(r.target for endpoint in endpoints for r in endpoint.requests if r.method == "POST")
    assert set(writes.values()) == {1}
    eventually(lambda: gateway.upstream()["slots"] == 0 and gateway.status()["connections"] == 0)
    assert {endpoint["outstanding"] for endpoint in gateway.upstream()["endpoints"]} == {0}
    for endpoint in endpoints:
        endpoint.handler = slow(0)
    eventually(lambda: {gateway.post(f"/{route}").outcome for route in "abc"} == {"200"})
