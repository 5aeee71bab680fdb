"""One limit across real processes, counted at the upstream. bench/fleet runs `test_full_*` at full size."""

import os
import signal
import time
from concurrent.futures import wait

import pytest
from fleets import Fleet, states, view
from harness import (Gate, Stopwatch, command, eventually, holds_for, in_background, reply, reserve_port,
                     slow)

FULL = "FLEET_FULL" in os.environ
SIZE = 20 if FULL else 3
MAX = 5 * SIZE
LATENCY = 0.2
# The short forms lapse sooner.
LEASE, LINGER = (3, 1) if FULL else (1, 0.5)
QUICK = {"lease": f"{LEASE}s"}


def limited(most=MAX):
    return {"concurrency": {"max": most, "scope": "fleet", "adaptive": False}, "linger": f"{LINGER}s"}


@pytest.fixture
def fleet(postgres, launch, scene):
    fleet = Fleet(postgres, launch)
    yield fleet
    fleet.line.cut = False
    fleet.release()
    for replica in scene.gateways:
        replica.process.send_signal(signal.SIGCONT)
    fleet.line.close()


def busy_slots(service, seconds):
    """The average number of calls at the upstream, from those that it took in."""
    before, watch = service.count, Stopwatch()
    time.sleep(seconds)
    return (service.count - before) * LATENCY / watch.seconds


def lean_on_first(fleet):
    """Gives the first replica all that it can have."""
    fleet.release()
    fleet.press(fleet.replicas[:1], MAX)
    fleet.wait_for_share(0, lambda share: share == MAX - SIZE + 1)


def test_full_saturated_replicas_share_the_limit_and_follow_the_traffic(fleet, upstream):
    service = upstream(slow(LATENCY))
    first, *others = fleet.start(SIZE, service, service=limited(), fleet=QUICK)
    fleet.press(fleet.replicas, 10)
    eventually(lambda: service.peak >= MAX)
    if FULL:
        time.sleep(2)
        average = busy_slots(service, 10)
        print(f"\nsaturated: peak {service.peak}, average {average:.1f}")
        assert average >= 0.9 * MAX

    watch, peak, leaving = Stopwatch(), service.peak, in_background(lambda: fleet.release(others))
    fleet.press([first], MAX)
    eventually(lambda: first.upstream()["slots"] >= MAX - SIZE)
    print(f"\none replica had {MAX - SIZE} calls out after {watch.seconds:.2f} s")
    assert not FULL or watch.seconds < 2
    wait([leaving])
    assert peak == service.peak == MAX


def test_full_fewer_slots_than_replicas_are_taken_in_turns(fleet, upstream):
    service, slots = upstream(slow(LATENCY)), SIZE // 4 + 1
    for number, replica in enumerate(fleet.start(SIZE, service, service=limited(slots), fleet=QUICK)):
        fleet.press([replica], 2, target=f"/{number}")
    watch = Stopwatch()
    eventually(lambda: len(set(service.targets)) == SIZE, 30)
    print(f"\n{slots} slots: all served in {watch.seconds:.1f} s, peak {service.peak},",
          f"average {service.count * LATENCY / watch.seconds:.1f}")
    assert service.peak == slots


@pytest.mark.parametrize("fault", ["kill", "freeze", "cut"])
def test_full_a_silent_replica_keeps_its_share_and_then_an_equal_one(fleet, upstream, fault):
    service = upstream(slow(LATENCY))
    first, *others = fleet.start(SIZE, service, service=limited(), fleet=QUICK)
    lean_on_first(fleet)
    watch = Stopwatch()
    {"kill": first.kill, "freeze": lambda: first.process.send_signal(signal.SIGSTOP),
     "cut": lambda: setattr(fleet.line, "cut", True)}[fault]()
    fleet.press(others, 10)
    fleet.wait_for_share(1, lambda share: share > 1)
    assert watch.seconds > LEASE + LINGER - 0.5
    eventually(lambda: sum(other.upstream()["slots"] for other in others) == MAX - 5)
    assert ("r0", "silent") in states(others[0])

    if fault == "cut":
        assert (view(first)["state"], first.upstream()["max"]) == ("cut_off", 5)
        served = first.route()["useful"]
        eventually(lambda: first.route()["useful"] > served)
    fleet.line.cut = False
    first.process.send_signal(signal.SIGCONT)
    if fault == "kill":
        fleet.press([fleet.restart(0)], 10)
    eventually(lambda: states(others[0]) == sorted((f"r{n}", "serving") for n in range(SIZE)))
    eventually(lambda: sum(replica.upstream()["slots"] for replica in fleet.replicas) == MAX)
    eventually(lambda: service.peak >= MAX)
    print(f"\n{fault}: peak {service.peak}")
    assert service.peak == MAX


def test_full_a_rolling_restart_and_a_store_restart_keep_the_bound(fleet, upstream, postgres):
    service = upstream(slow(LATENCY))
    fleet.press(fleet.start(SIZE, service, service=limited(), fleet=QUICK), 8)
    eventually(lambda: service.peak >= MAX)
    for number, old in enumerate(list(fleet.replicas)):
        old.stop()
        fleet.release([old])
        fleet.press([fleet.restart(number)], 8)
    eventually(lambda: len(states(fleet.replicas[0])) == SIZE)

    postgres.crash()
    try:
        eventually(lambda: all(view(replica)["state"] == "cut_off" for replica in fleet.replicas))
        for replica in fleet.replicas:
            assert replica.upstream()["max"] >= 1 and replica.admin("GET", "/readyz").status == 200
        service.wait_for(service.count + MAX)
    finally:
        postgres.start()
    eventually(lambda: all(view(replica)["state"] == "leased" for replica in fleet.replicas))
    print(f"\nrestarts: peak {service.peak}")
    assert service.peak == MAX


@pytest.mark.parametrize("per", ["route", "tenant"])
def test_full_a_rate_follows_skewed_traffic(fleet, upstream, per):
    service, rate, burst, seconds = upstream(), 10 * SIZE, 5 * SIZE, 10 if FULL else 2
    limit = {"rate": f"{rate}/s", "burst": burst, "per": per, "scope": "fleet"}
    first, *others = fleet.start(SIZE, service, route={"rate_limit": limit}, tenant={"header": "X-Tenant"})
    acme, began = {"X-Tenant": "acme"}, time.monotonic()
    # Four fifths of the traffic go to one replica, and all of it is about twice the limit.
    fleet.press([first], 4, pause=2.5 / rate, headers=acme)
    fleet.press(others, 1, pause=2.5 * len(others) / rate, headers=acme)
    time.sleep(seconds)
    if per == "tenant":
        assert first.get("/other", {"X-Tenant": "other"}).status == 200
    else:
        fleet.wait_for_share(0, lambda share: share > rate / 2, "route / rate/1s")
    fleet.release()

    times = [request.at - began for request in service.requests if request.target == "/"]
    assert all(count <= rate * at + burst for count, at in enumerate(sorted(times), 1))
    passed = sum(at <= seconds for at in times)
    offered = sum(replica.route()["requests"] for replica in fleet.replicas)
    print(f"\nper {per}: {passed} of {offered} passed in {seconds} s at {rate}/s with a burst of {burst}")
    assert passed >= (0.95 if FULL else 0.5) * rate * seconds


def test_a_takeover_and_a_reload_keep_the_bound(fleet, upstream):
    service, (holder, address) = upstream(slow(LATENCY)), reserve_port()
    first, second = fleet.start(2, service, service=limited(6), fleet=QUICK)
    with holder:
        first.reload(first.config | {"listen": address})
        first.address = address
        fleet.press([first, second], 8, keep_alive=False)
        eventually(lambda: service.peak >= 6)
        fleet.restart(0, arguments=["--takeover"])
        first.wait_for_exit()
        eventually(lambda: states(second) == [("r0", "serving"), ("r1", "serving")])

        second.config["upstreams"]["service"]["concurrency"]["max"] = 2
        second.reload()
        fleet.wait_for_share(0, lambda share: share == 1)
        fleet.release()
    assert service.peak == 6


def test_a_budget_spans_replicas_and_an_operator_can_forget_one(fleet, upstream):
    keys = {"budgets": {"db": {"concurrency": {"max": 10, "scope": "fleet"}}}, "fleet": QUICK,
            "service": {"budgets": ["db"], "linger": "100ms"}}
    first, second = fleet.start(2, upstream(), **keys)
    admin = ("--admin", second.admin_address)
    assert "still holds a lease" in command("forget", "r0", *admin).stderr
    assert "no replica `r9`" in command("forget", "r9", *admin).stderr
    first.kill()
    eventually(lambda: ("r0", "silent") in states(second))
    rows = [line.split() for line in command("status", *admin).stdout.splitlines()]
    assert ["r1", "serving", "budget", "db", "10", "5", "0"] in rows
    assert command("forget", "r0", *admin).returncode == 0
    fleet.wait_for_share(1, lambda share: share == 10, "budget db")


@pytest.mark.parametrize("strict", [False, True])
def test_past_forget_after_a_replica_raises_the_alarm(fleet, upstream, strict):
    replica, = fleet.start(1, upstream(), service=limited(), route={"deadline": "1500ms"},
                           fleet={"lease": "500ms", "forget_after": "1s", "strict": strict})
    fleet.line.cut = True
    eventually(lambda: replica.metric("stopbank_fleet_alarm") == 1 and "ALARM" in replica.log)
    assert replica.get().outcome == ("503 overloaded" if strict else "200")
    fleet.line.cut = False
    eventually(lambda: view(replica)["state"] == "leased" and replica.get().status == 200)


def test_without_the_store_only_a_cold_share_makes_a_replica_ready(fleet, upstream, launch):
    service, (holder, nowhere) = upstream(), reserve_port()
    keys = {"service": limited(20), "store": f"postgres://{nowhere}/none"}
    with holder:
        cold = launch(fleet.config(1, service, fleet={"cold_share": "10%"}, **keys))
        assert (cold.get().status, cold.upstream()["max"], view(cold)["alarm"]) == (200, 2, True)
        waiting = launch(fleet.config(2, service, **keys), ready=False)
        assert waiting.admin("GET", "/readyz").status == 503 and "refused" in view(waiting)["error"]


def test_full_a_flag_reaches_every_replica(fleet, upstream):
    first, *others = fleet.start(SIZE, upstream(), flags={"closed": False},
                                 route={"when_flag": {"closed": "refuse"}})
    first.set_flag("closed", True)
    watch = Stopwatch()
    eventually(lambda: all(other.get().outcome == "503 maintenance" for other in others))
    print(f"\na flag reached all in {watch.seconds:.2f} s")
    assert not FULL or watch.seconds < 1
    others[0].admin("DELETE", "/flags/closed")
    eventually(lambda: first.get().status == 200)


def test_the_retry_reserve_is_shared(fleet, upstream):
    service = upstream(reply(503))
    retry = {"budget": "0%", "min_per_second": 2, "base": "1ms"}
    replicas = fleet.start(3, service, service={"retry": retry, "breaker": "off"})
    watch = Stopwatch()
    for replica in replicas * 10:
        replica.get()
    retries = sum("X-Attempt" in request for request in service.requests)
    assert 0 < retries <= 10 * (1 + watch.seconds // 4)


def test_half_open_probes_are_shared(fleet, upstream):
    service = upstream(reply(500))
    breaker = {"window": 2, "min_calls": 2, "open_for": "1s", "probes": 1}
    replicas = fleet.start(3, service, service={"breaker": breaker, "retry": "off"})
    for replica in replicas * 2:
        replica.get()
    service.handler = gate = Gate()
    fleet.press(replicas, 1, pause=0.02)
    service.wait_for(7)
    try:
        holds_for(1, lambda: service.count == 7)
    finally:
        gate.open()
    eventually(lambda: all(replica.route()["breaker"] == "closed" for replica in replicas))
