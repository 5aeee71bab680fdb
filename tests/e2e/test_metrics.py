"""Metrics say what happened, in a form that Prometheus accepts."""

import subprocess

from harness import Gate, eventually, program, reply, slow


def shown(gateway, expected, **labels):
    return {name: gateway.metric(f"stopbank_{name}", **labels) for name in expected}


def test_requests_are_counted_by_how_they_ended(upstream, serve):
    service = upstream(lambda exchange: exchange.reply(503 if exchange.number == 1 else 200))
    client = (gateway := serve(service, route={"rate_limit": {"rate": "4/h", "burst": 4}})).connect()
    outcomes = [client.get().outcome, client.get().outcome]
    service.handler = reply(500)
    outcomes.append(client.get().outcome)
    service.handler = Gate()
    outcomes += [client.get(headers={"X-Timeout-Ms": 300}).outcome, client.get().outcome]
    assert outcomes == ["200", "200", "500", "504 deadline_exceeded", "429 rate_limited"]
    eventually(lambda: gateway.metric("stopbank_requests_total") == 5)
    expected = {"admitted_total": 4, "useful_total": 2, "refused_total": 2, "deadline_misses_total": 1,
                "attempts_per_request_count": 4, "attempts_per_request_sum": 5}
    assert shown(gateway, expected) == expected
    assert gateway.metric("stopbank_refused_total", route="/", reason="rate_limited") == 1


def test_the_queue_and_the_slots_are_shown(upstream, serve):
    gateway = serve(upstream(Gate()), service={"concurrency": {"max": 2}})
    for _ in range(5):
        gateway.begin("POST", body="x" * 1000)
    gateway.wait_for_queue(3)
    expected = {"slots": 2, "slots_max": 2, "queue_depth": 3}
    assert shown(gateway, expected, upstream="service") == expected
    assert 3000 <= gateway.metric("stopbank_queue_bytes") < 5000
    eventually(lambda: 0.2 < gateway.metric("stopbank_queue_oldest_age_seconds") < 15)


def test_histograms_hold_latency_and_time_left_in_seconds(upstream, serve):
    gateway = serve(upstream(slow(0.2)), route={"deadline": "10s"})
    gateway.get()
    eventually(lambda: gateway.metric("stopbank_upstream_latency_seconds_count") == 1)
    for name, least, most in [("upstream_latency", 0.19, 5), ("time_left_at_dispatch", 9, 10)]:
        value = gateway.metric(f"stopbank_{name}_seconds_sum")
        buckets = {float(labels["le"]): count for sample, labels, count in gateway.samples()
                   if sample == f"stopbank_{name}_seconds_bucket"}
        assert least < value <= most and len(buckets) > 5
        assert buckets == {bound: int(value <= bound) for bound in buckets}


def test_an_outage_shows_as_an_open_breaker_and_fallbacks(upstream, serve):
    gateway = serve(upstream(reply(500)), service={"breaker": {"window": 2, "min_calls": 2}},
                    route={"fallback": {"static": {"body": "[]"}}})
    assert [gateway.get().outcome for _ in range(3)] == ["200 static"] * 3
    eventually(lambda: gateway.metric("stopbank_fallbacks_total", kind="static") == 3)
    expected = {"breaker_state": 1, "breaker_openings_total": 1, "useful_total": 0, "refused_total": 1}
    assert shown(gateway, expected) == expected


def test_promtool_accepts_the_metrics_whatever_things_are_named(upstream, serve):
    name = 'a "quoted" \\ name'
    gateway = serve(upstream(), tenant={"header": "X-Tenant"}, flags={"works": True},
                    budgets={"database": {"concurrency": {"max": 5}}}, service={"budgets": ["database"]},
                    routes=[{"path": "/a", "name": name}])
    for target in ("/a", "/unknown"):
        gateway.get(target, {"X-Tenant": '"\\\xff}'})
    response = gateway.admin("GET", "/metrics")
    result = subprocess.run([program("promtool"), "check", "metrics"], input=response.body,
                            capture_output=True)
    assert result.returncode == 0, result.stderr
    assert response["Content-Type"].startswith("text/plain")
    assert all(sample.startswith("stopbank_") for sample, _, _ in gateway.samples())
    assert name in gateway.status()["routes"]


def test_callers_cannot_add_metric_series(upstream, serve):
    gateway = serve(upstream(), tenant={"header": "X-Tenant"},
                    route={"rate_limit": {"rate": "100/s", "per": "tenant"}})
    client = gateway.connect()
    client.get()
    before = len(gateway.samples())
    for n in range(1000):
        client.request(f"M{n}", f"/{n}", {"X-Tenant": n, "Host": f"h{n}"})
    assert len(gateway.samples()) - before < 50
