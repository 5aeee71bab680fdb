"""Hard limits, the queue behind them, and who leaves it first."""

import threading
import time

import pytest

from harness import Gate, Load, Stopwatch, at_once, eventually, holds_for, reply, slow

TENANTS = {"header": "X-Tenant"}


@pytest.fixture
def busy(upstream, serve):
    """busy() gives a gateway whose only slot is taken, its upstream, and the gate that holds it."""
    def start(queue=None, **keys):
        gate = Gate()
        service = upstream(gate)
        gateway = serve(service, service={"concurrency": {"max": 1}} | ({"queue": queue} if queue else {}),
                        **{"route": {"deadline": "60s"}} | keys)
        gateway.begin("GET", "/first")
        service.wait_for(1)
        return gateway, service, gate
    return start


def enqueue(gateway, target="/", tenant=None, body=None):
    depth = gateway.upstream()["queue"]["depth"]
    client = gateway.begin("POST" if body else "GET", target, {"X-Tenant": tenant}, body)
    gateway.wait_for_queue(depth + 1)
    return client


def test_a_full_queue_refuses_and_the_rest_are_served(busy):
    gateway, service, gate = busy({"max_requests": 2})
    waiting = [enqueue(gateway), enqueue(gateway), gateway.begin()]
    eventually(lambda: any(client.readable(within=0) for client in waiting))
    gate.open()
    responses = sorted((client.response() for client in waiting), key=lambda response: response.status)
    assert [response.outcome for response in responses] == ["200", "200", "503 queue_full"]
    assert int(responses[2]["Retry-After"]) >= 1
    assert (service.count, service.peak) == (3, 1)


def test_the_queue_is_bounded_in_bytes(busy):
    gateway, _, _ = busy({"max_bytes": "10KiB"})
    waiting = [enqueue(gateway, body="x" * 6000)]
    assert 6000 <= gateway.upstream()["queue"]["bytes"] <= 10_240
    waiting.append(gateway.begin("POST", body="x" * 6000))
    refused = eventually(lambda: [client for client in waiting if client.readable(within=0)])
    assert [client.response().outcome for client in refused] == ["503 queue_full"]


def test_the_queue_is_bounded_in_time(busy):
    gateway, service, _ = busy({"max_wait": "200ms"})
    watch = Stopwatch()
    assert gateway.post().outcome in ("503 overloaded", "503 queue_full")
    assert watch.seconds < 5 and service.count == 1


def test_a_write_that_expires_in_the_queue_is_known_not_to_have_run(busy):
    gateway, service, _ = busy()
    assert gateway.post(headers={"X-Timeout-Ms": 200}).outcome in ("503 overloaded", "504 deadline_exceeded")
    assert service.count == 1


def test_work_that_cannot_finish_is_refused_without_waiting_for_the_deadline(upstream, serve):
    service = upstream(slow(2))
    gateway = serve(service, service={"concurrency": {"max": 40, "adaptive": False}},
                    route={"deadline": "30s"})
    at_once(40, lambda _: gateway.get())
    service.handler = Gate()
    for _ in range(40):
        gateway.begin()
    service.wait_for(80)
    watch = Stopwatch()
    assert gateway.get(headers={"X-Timeout-Ms": 1800}).outcome == "503 overloaded"
    assert watch.seconds < 1


def test_a_small_body_is_read_before_it_takes_a_slot(upstream, serve):
    gateway = serve(upstream(), service={"concurrency": {"max": 1}})
    gateway.begin("POST", headers={"Content-Length": 100}, body="half")
    holds_for(0.2, lambda: gateway.upstream()["slots"] == 0)
    assert gateway.get().outcome == "200"


def test_a_slot_is_held_until_the_last_byte(upstream, serve):
    gate = Gate(lambda exchange: exchange.send("0\r\n\r\n"))
    service = upstream(lambda exchange: exchange.begin_chunks() or gate(exchange))
    gateway = serve(service, service={"concurrency": {"max": 1}})
    gateway.begin().read_head()
    second = enqueue(gateway)
    gate.open()
    assert second.response().outcome == "200"


def test_an_abandoned_attempt_keeps_its_slot_until_the_reply(busy):
    gateway, service, gate = busy()
    gateway.hang_up()
    second = enqueue(gateway)
    holds_for(0.3, lambda: service.count == 1)
    gate.open()
    assert second.response().outcome == "200"


def test_an_abandoned_attempt_keeps_its_slot_no_longer_than_linger(upstream, serve):
    service = upstream(lambda exchange: exchange.number > 1 and exchange.reply())
    gateway = serve(service, service={"concurrency": {"max": 1}, "linger": "300ms"})
    assert gateway.get(headers={"X-Timeout-Ms": 300}).status == 504
    assert gateway.get().outcome == "200"


def test_the_limit_holds_when_an_endpoint_returns_to_a_full_queue(upstream, serve):
    gate = Gate()
    staying, returning = upstream(gate), upstream(gate)
    returning.health = 503
    gateway = serve(staying, returning, service={
        "concurrency": {"max": 5}, "queue": {"max_requests": 20},
        "health_check": {"path": "/healthz", "every": "50ms", "timeout": "5s"}})
    clients = [gateway.begin("POST", body="") for _ in range(25)]
    gateway.wait_for_queue(20)
    staying.wait_for(5)
    returning.health = 200
    eventually(lambda: gateway.endpoint_states()[returning.address] != "unhealthy")
    holds_for(0.3, lambda: staying.count + returning.count == 5)
    gate.open()
    assert {client.response().outcome for client in clients} == {"200"}


def test_a_routes_bulkhead_leaves_room_for_the_others(upstream, serve):
    service = upstream(Gate())
    gateway = serve(service, routes=[{"path": "/reports", "concurrency": {"max": 2}}, {"path": "/"}])
    for _ in range(6):
        gateway.begin("GET", "/reports")
    gateway.wait_for_queue(4)
    service.wait_for(2)
    service.handler = reply()
    assert gateway.get().outcome == "200"
    assert service.targets == ["/reports", "/reports", "/"]


def test_a_stuck_upstream_takes_nothing_from_another(upstream, busy):
    gateway, _, _ = busy({"max_requests": 3}, upstreams={"other": {"endpoints": [upstream().address]}},
                         routes=[{"path": "/"}, {"path": "/other", "upstream": "other"}])
    for _ in range(20):
        gateway.begin()
    assert {gateway.get("/other").outcome for _ in range(20)} == {"200"}


def test_higher_classes_leave_the_queue_first(busy):
    classes = ["bulk", "interactive", "critical"]
    gateway, service, gate = busy(routes=[{"path": "/"}] + [{"path": f"/{c}", "class": c} for c in classes])
    for name in classes:
        enqueue(gateway, f"/{name}")
    gate.open()
    service.wait_for(4)
    assert service.targets[1:] == ["/critical", "/interactive", "/bulk"]


def test_a_lower_class_keeps_a_small_share(upstream, serve):
    service = upstream(slow(0.005))
    gateway = serve(service, service={"concurrency": {"max": 2}},
                    routes=[{"path": "/"}, {"path": "/bulk", "class": "bulk"}])
    with Load(gateway.address, callers=12), Load(gateway.address, callers=12, target="/bulk"):
        service.wait_for(500)
    assert 0 < service.targets[100:500].count("/bulk") < 120


def test_a_full_queue_evicts_from_its_largest_user(busy):
    gateway, _, gate = busy({"max_requests": 4}, tenant=TENANTS)
    noisy = [enqueue(gateway, tenant="noisy") for _ in range(4)]
    quiet = gateway.begin(headers={"X-Tenant": "quiet"})
    eventually(lambda: any(client.readable(within=0) for client in noisy + [quiet]))
    gate.open()
    assert quiet.response().outcome == "200"
    assert sorted(client.response().outcome for client in noisy) == ["200"] * 3 + ["503 queue_full"]


@pytest.mark.threads
@pytest.mark.parametrize("weights, dear, ratio", [({"a": 1}, 1, 1), ({"a": 3}, 1, 3), ({"a": 1}, 4, 4)],
                         ids=["equal", "weighted", "in slot time"])
def test_tenants_share_the_slots_however_many_callers_they_have(upstream, serve, weights, dear, ratio):
    handlers = {"/a": slow(0.04), "/b": slow(0.04 * dear)}
    service = upstream(lambda exchange: handlers[exchange.request.target](exchange))
    gateway = serve(service, workers=4, tenant=TENANTS | {"weights": weights},
                    service={"concurrency": {"max": 8, "adaptive": False}})
    with (Load(gateway.address, 12, target="/a", headers={"X-Tenant": "a"}),
          Load(gateway.address, 48, target="/b", headers={"X-Tenant": "b"})):
        service.wait_for(300)
    served = service.targets[60:300]
    assert ratio / 1.7 < served.count("/a") / served.count("/b") < ratio * 1.7


@pytest.mark.threads
def test_a_budget_is_shared_by_upstreams_and_routes(upstream, serve):
    service = upstream(slow(0.02))
    gateway = serve(service, workers=4, budgets={"database": {"concurrency": {"max": 3}}},
                    service={"budgets": ["database"]}, upstreams={"other": {"endpoints": [service.address]}},
                    routes=[{"path": "/0"}, {"path": "/1", "upstream": "other", "budgets": ["database"]}])
    assert at_once(40, lambda n: gateway.get(f"/{n % 2}").outcome) == ["200"] * 40
    assert service.peak == 3


def test_a_healthy_spike_is_not_refused(upstream, serve):
    gateway = serve(upstream(slow(0.3)))
    clients = [gateway.begin() for _ in range(200)]
    assert {client.response().outcome for client in clients} == {"200"}


def test_an_overloaded_service_gets_a_limit_that_nobody_configured(upstream, serve):
    pool = threading.Semaphore(4)

    def work(exchange):
        with pool:
            time.sleep(0.03 * exchange.upstream.running)
        exchange.reply()
    gateway = serve(upstream(work), route={"deadline": "1s"})
    with Load(gateway.address, callers=2) as calm:
        calm.wait_for_more(60)
    assert set(calm.outcomes) == {"200"} and gateway.upstream()["limit"] is None
    with Load(gateway.address, callers=200, pause=0.2) as flood:
        eventually(lambda: (gateway.upstream()["limit"] or 200) < 60, within=40)
        served = flood.outcomes["200"]
        eventually(lambda: flood.outcomes["200"] > served + 200)
    eventually(lambda: {gateway.get().outcome for _ in range(10)} == {"200"})
