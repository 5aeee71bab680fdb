"""The breaker opens on the upstream's own faults, and closes through a bounded number of probes."""

import time

import pytest

from harness import Gate, at_once, eventually, reply, slow

OPEN_FOR = 1.0


def breaker(**keys):
    written = {"window": 4, "min_calls": 4, "failure_rate": "50%", "open_for": "60s", "probes": 2}
    return {"retry": "off", "breaker": written | keys}


def trip(gateway, service):
    service.handler = reply(500)
    eventually(lambda: gateway.get().outcome == "503 breaker_open")


def half_open(gateway, service, handler):
    trip(gateway, service)
    service.handler = handler
    service.requests.clear()
    time.sleep(OPEN_FOR * 1.3)  # the period may be jittered


def test_it_opens_at_the_threshold_and_then_spares_the_upstream(upstream, serve):
    service = upstream(lambda exchange: exchange.reply(500 if exchange.number % 2 else 200))
    gateway = serve(service, service=breaker())
    assert [gateway.get().outcome for _ in range(5)] == ["500", "200", "500", "200", "503 breaker_open"]
    response = gateway.post()
    assert response.outcome == "503 breaker_open" and int(response["Retry-After"]) >= 1
    assert service.count == 4 and gateway.route()["breaker"] == "open"


def test_it_stays_closed_below_the_threshold(upstream, serve):
    gateway = serve(upstream(lambda exchange: exchange.reply(200 if exchange.number % 4 else 500)),
                    service=breaker())
    assert {gateway.get().outcome for _ in range(20)} == {"200", "500"}


def test_a_window_in_time_forgets_old_failures(upstream, serve):
    gateway = serve(upstream(reply(500)), service=breaker(window="2s"))
    for _ in range(3):
        gateway.get()
    time.sleep(2.5)
    assert [gateway.get().outcome for _ in range(5)] == ["500"] * 4 + ["503 breaker_open"]


def test_slow_calls_can_open_it(upstream, serve):
    gateway = serve(upstream(slow(0.1)), service=breaker(slow_call="50ms"))
    assert [gateway.get().outcome for _ in range(4)] == ["200"] * 4
    eventually(lambda: gateway.get().outcome == "503 breaker_open")  # the gateway's own lag excuses a call


def test_it_sees_one_outcome_for_each_request(upstream, serve):
    service = upstream(lambda exchange: exchange.reply(200 if exchange.number % 2 == 0 else 503))
    gateway = serve(service, service=breaker() | {"retry": {"base": "1ms"}})
    assert {gateway.get().outcome for _ in range(6)} == {"200"}


def test_the_callers_own_faults_do_not_count(upstream, serve):
    service = upstream(slow(0.15, reply(404)))
    gateway = serve(service, service=breaker())
    assert set(at_once(6, lambda _: gateway.get().outcome)) == {"404"}
    assert "200" not in at_once(6, lambda _: gateway.get(headers={"X-Timeout-Ms": 50}).outcome)
    assert gateway.route()["breaker"] == "closed"


def test_each_route_has_its_own(upstream, serve):
    service = upstream()
    gateway = serve(service, service=breaker(), routes=[{"path": "/"}, {"path": "/other"}])
    trip(gateway, service)
    service.handler = reply()
    assert [gateway.get("/").outcome, gateway.get("/other").outcome] == ["503 breaker_open", "200"]


def test_by_default_a_broken_page_does_not_close_the_site(upstream, serve):
    client = serve(upstream(reply(500))).connect()
    assert {client.get().outcome for _ in range(300)} == {"500"}


def test_by_default_it_opens_on_a_total_outage_and_soon_closes(upstream, serve):
    service = upstream(reply(503))
    gateway = serve(service, service={"retry": "off"})
    eventually(lambda: "503 breaker_open" in [gateway.get().outcome for _ in range(20)])
    service.handler = reply()
    eventually(lambda: gateway.get().outcome == "200" and gateway.route()["breaker"] == "closed")


def test_all_probes_must_pass_to_close_it(upstream, serve):
    service = upstream()
    gateway = serve(service, service=breaker(open_for="1s"))
    half_open(gateway, service, reply())
    assert (gateway.get().outcome, gateway.route()["breaker"]) == ("200", "half_open")
    assert (gateway.get().outcome, gateway.route()["breaker"]) == ("200", "closed")


def test_one_failed_probe_reopens_it(upstream, serve):
    service = upstream()
    gateway = serve(service, service=breaker(open_for="1s"))
    half_open(gateway, service, reply(500))
    assert [gateway.get().outcome for _ in range(2)] == ["500", "503 breaker_open"]


def test_a_probe_whose_caller_hangs_up_gives_its_place_back(upstream, serve):
    service = upstream()
    gateway = serve(service, service=breaker(open_for="1s", probes=1), route={"deadline": "60s"})
    half_open(gateway, service, Gate())
    probe = gateway.begin()
    service.wait_for(1)
    service.handler = reply()
    assert gateway.get().outcome == "503 breaker_open"
    probe.close()
    eventually(lambda: gateway.get().outcome == "200")


def test_a_probe_that_is_never_answered_expires(upstream, serve):
    service = upstream()
    gateway = serve(service, service=breaker(open_for="1s", probes=1), route={"deadline": "3s"})
    half_open(gateway, service, Gate())
    assert gateway.get().outcome == "504 deadline_exceeded"
    assert gateway.route()["breaker"] == "open"


@pytest.mark.threads
def test_a_crowd_gets_exactly_the_probes_and_an_older_call_is_none(upstream, serve):
    older_gate, probe_gate = Gate(), Gate()
    service = upstream(older_gate)
    gateway = serve(service, workers=4, service=breaker(open_for="1s", probes=3))
    older = gateway.begin()
    service.wait_for(1)
    half_open(gateway, service, probe_gate)
    crowd = [gateway.begin() for _ in range(50)]
    eventually(lambda: sum(client.readable(within=0) for client in crowd) == 47)
    service.wait_for(3)
    older_gate.open()
    assert older.response().status == 200
    probe_gate.let(2)
    eventually(lambda: sum(client.readable(within=0) for client in crowd) == 49)
    assert gateway.route()["breaker"] == "half_open"
    probe_gate.let()
    assert sorted(client.response().outcome for client in crowd) == ["200"] * 3 + ["503 breaker_open"] * 47
    assert gateway.route()["breaker"] == "closed"


def test_one_tenants_failures_do_not_open_it_for_the_others(upstream, serve):
    service = upstream(lambda exchange: exchange.reply(500 if exchange.request["X-Tenant"] == "bad" else 200))
    client = serve(service, service=breaker(window=20, min_calls=10), tenant={"header": "X-Tenant"}).connect()
    outcomes = set()
    for _ in range(30):
        outcomes.add(client.get(headers={"X-Tenant": "good"}).outcome)
        for _ in range(3):
            client.get(headers={"X-Tenant": "bad"})
    assert outcomes == {"200"}
