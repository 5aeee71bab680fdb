"""Which endpoint gets an attempt: balancing, ejection, hedging and health checks."""

import time

import pytest

from harness import Gate, Load, at_once, eventually, holds_for, reply, slow

CHECKED = {"health_check": {"path": "/healthz", "every": "100ms", "timeout": "2s", "rise": 2, "fall": 2}}


def wait_for_state(gateway, endpoint, *states):
    eventually(lambda: gateway.endpoint_states()[endpoint.address] in states)


def test_equal_endpoints_share_the_load(upstream, serve):
    endpoints = [upstream() for _ in range(3)]
    client = serve(*endpoints).connect()
    for _ in range(300):
        client.get()
    assert min(endpoint.count for endpoint in endpoints) > 50


def test_the_endpoint_with_less_outstanding_gets_the_request(upstream, serve):
    endpoints = [upstream(Gate()) for _ in range(2)]
    gateway = serve(*endpoints)
    for sent in range(1, 21):
        gateway.begin("POST", body="")
        eventually(lambda: sum(endpoint.count for endpoint in endpoints) == sent)
    assert [endpoint.count for endpoint in endpoints] == [10, 10]


@pytest.mark.threads
def test_a_dying_endpoint_is_invisible_and_is_used_again_when_it_returns(upstream, serve):
    endpoints = [upstream() for _ in range(3)]
    gateway = serve(*endpoints, workers=4)
    with Load(gateway.address) as load:
        endpoints[0].wait_for(10)
        endpoints[0].stop()
        wait_for_state(gateway, endpoints[0], "ejected")
        load.wait_for_more(100)
        endpoints[0].start()
        endpoints[0].wait_for(endpoints[0].count + 20)
    assert set(load.outcomes) == {"200"}


def test_failing_fast_earns_no_extra_traffic_and_no_second_try(upstream, serve):
    broken, *healthy = upstream(reply(503)), upstream(slow(0.1)), upstream(slow(0.1))
    gateway = serve(broken, *healthy)
    outcomes = at_once(10, lambda caller: [gateway.get(f"/{caller}/{n}").outcome for n in range(10)])
    assert outcomes == [["200"] * 10] * 10
    assert len(set(broken.targets)) == broken.count <= 34


def test_reads_stuck_on_a_hung_endpoint_are_reissued(upstream, serve):
    endpoints = [upstream() for _ in range(3)]
    gateway = serve(*endpoints, route={"deadline": "10s"})
    with Load(gateway.address, callers=8) as load:
        load.wait_for_more(500)
        endpoints[0].handler = Gate()
        wait_for_state(gateway, endpoints[0], "ejected")
    assert set(load.outcomes) == {"200"}


def test_a_much_slower_endpoint_is_avoided(upstream, serve):
    sluggish, *quick = upstream(slow(0.5)), upstream(), upstream()
    with Load(serve(sluggish, *quick).address, callers=8) as load:
        load.wait_for_more(1000)
    assert set(load.outcomes) == {"200"} and sluggish.count < 50


def test_endpoints_are_never_all_ejected(upstream, serve):
    endpoints = [upstream(reply(503)) for _ in range(4)]
    gateway = serve(*endpoints, service={"retry": "off", "breaker": "off"})
    assert {gateway.get().outcome for _ in range(200)} == {"503"}


def first_attempt_hangs(upstream):
    def handle(exchange):
        if sum(endpoint.count for endpoint in endpoints) > 1:
            exchange.reply()
    endpoints = [upstream(handle), upstream(handle)]
    return endpoints


def test_a_hedge_answers_for_a_slow_attempt(upstream, serve):
    endpoints = first_attempt_hangs(upstream)
    assert serve(*endpoints, route={"hedge": {"after": "500ms"}}).get().outcome == "200"
    assert [endpoint.count for endpoint in endpoints] == [1, 1]


@pytest.mark.parametrize("method, service", [("POST", {}), ("GET", {"concurrency": {"max": 1}})],
                         ids=["a write", "without room"])
def test_no_hedge_is_sent(upstream, serve, method, service):
    endpoints = first_attempt_hangs(upstream)
    gateway = serve(*endpoints, service=service, route={"hedge": {"after": "50ms"}, "deadline": "700ms"})
    assert gateway.request(method).status == 504
    assert sum(endpoint.count for endpoint in endpoints) == 1


def test_an_endpoint_that_fails_its_check_gets_no_traffic_until_it_passes(upstream, serve):
    sick, well = upstream(), upstream()
    gateway = serve(sick, well, service=CHECKED | {"slow_start": "200ms"})
    wait_for_state(gateway, sick, "up")
    sick.health = 503
    wait_for_state(gateway, sick, "unhealthy")
    assert {gateway.get().outcome for _ in range(30)} == {"200"}
    assert sick.count == 0
    sick.health = 200
    eventually(lambda: gateway.get().outcome == "200" and sick.count)


def test_traffic_returns_unaided_to_a_checked_endpoint_that_stopped(upstream, serve):
    service = upstream()
    gateway = serve(service, service=CHECKED)
    assert gateway.get().outcome == "200"
    service.stop()
    wait_for_state(gateway, service, "unhealthy")
    assert gateway.get().outcome in ("503 no_endpoints", "502 upstream_failed")
    service.start()
    eventually(lambda: gateway.get().outcome == "200")


def test_checks_must_fail_and_pass_several_times_in_a_row(upstream, serve):
    service = upstream()
    gateway = serve(service, service={"health_check": CHECKED["health_check"] | {"rise": 4, "fall": 5}})
    wait_for_state(gateway, service, "up")
    for health, states, needed in [(500, ["unhealthy"], 5), (200, ["up", "ramping"], 4)]:
        before = len(service.checks)
        service.health = health
        wait_for_state(gateway, service, *states)
        assert len(service.checks) - before >= needed - 1  # one may have been under way


def test_checks_are_jittered_and_not_multiplied_by_workers(upstream, serve):
    service = upstream()
    serve(service, workers=4, service=CHECKED)
    eventually(lambda: len(service.checks) > 15)
    gaps = [later.at - earlier.at for earlier, later in zip(service.checks, service.checks[1:])]
    assert sum(gaps) / len(gaps) > 0.07 and max(gaps) - min(gaps) > 0.005


def test_a_new_endpoint_ramps_from_when_it_is_usable(upstream, serve):
    old, new = upstream(), upstream()
    gateway = serve(old, service=CHECKED | {"slow_start": "2s"})
    new.health = 503
    gateway.config["upstreams"]["service"]["endpoints"].append(new.address)
    gateway.reload()
    time.sleep(1)
    holds_for(1.2, lambda: gateway.get().outcome == "200" and new.count == 0)
    new.health = 200
    wait_for_state(gateway, new, "ramping")
    eventually(lambda: gateway.get().outcome == "200" and gateway.endpoint_states()[new.address] == "up")
