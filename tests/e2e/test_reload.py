"""A new configuration takes over without dropping a connection or forgetting what was learned."""

import signal

import pytest

from harness import Gate, Load, chunk, eventually, holds_for, reply


def endpoints_of(gateway):
    return gateway.config["upstreams"]["service"]["endpoints"]


def test_sighup_applies_the_file_to_open_connections(upstream, serve):
    old, new = upstream(reply(body="old")), upstream(reply(body="new"))
    gateway = serve(old)
    client, generation = gateway.connect(), gateway.status()["generation"]
    assert client.get().text == "old"
    endpoints_of(gateway)[:] = [new.address]
    gateway.write(gateway.config)
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: client.get().text == "new")
    assert gateway.status()["generation"] == generation + 1
    eventually(lambda: not old.open_connections)


@pytest.mark.threads
def test_a_reload_is_in_force_on_every_worker_when_it_is_acknowledged(upstream, serve):
    gateway = serve(upstream(), workers=4)
    clients = [gateway.connect() for _ in range(12)]
    for version in "12345":
        gateway.config["routes"][0]["response_headers"] = {"set": {"X-Version": version}}
        gateway.reload()
        assert {client.get()["X-Version"] for client in clients} == {version}


def test_a_bad_file_is_refused_whole(upstream, serve):
    gateway = serve(upstream())
    generation = gateway.status()["generation"]
    gateway.write(gateway.config | {"routes": [{"path": "/new", "upstream": "service"},
                                               {"path": "/bad", "upstream": "service", "dedline": "1s"}]})
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: "dedline" in gateway.log)
    response = gateway.admin("POST", "/reload", body="")
    assert response.status == 400 and "dedline" in response.text
    gateway.file.unlink()
    assert gateway.admin("POST", "/reload", body="").status == 400
    assert gateway.get().outcome == "200" and gateway.status()["generation"] == generation


def test_work_under_way_finishes_after_its_route_and_upstream_are_gone(upstream, serve):
    gate = Gate(lambda exchange: exchange.send(chunk("whole") + chunk("")))
    service = upstream(lambda exchange: exchange.begin_chunks() or gate(exchange))
    gateway = serve(service, service={"concurrency": {"max": 1}})
    streaming = gateway.begin()
    service.wait_for(1)
    queued = gateway.begin()
    gateway.wait_for_queue(1)
    gateway.reload({"upstreams": {"other": {"endpoints": [upstream().address]}},
                    "routes": [{"path": "/other", "upstream": "other"}]})
    gate.open()
    assert [streaming.response().text, queued.response().text] == ["whole", "whole"]
    assert streaming.get().outcome == "404 no_route"


def test_waiters_with_half_sent_bodies_are_answered_in_time(upstream, serve):
    service = upstream(Gate(), read_bodies=False)
    gateway = serve(service, service={"concurrency": {"max": 1}},
                    route={"deadline": "1s", "idle_timeout": "1s"})
    gateway.begin()
    service.wait_for(1)
    waiters = [gateway.begin("POST", headers={"Content-Length": 2 * size}, body=b"x" * size)
               for size in (10, 1000, 100_000, 100_000)]
    gateway.reload()
    assert {waiter.response().status for waiter in waiters} <= {408, 503, 504}


def test_buckets_breakers_and_cached_replies_carry_over(upstream, serve):
    service = upstream()
    gateway = serve(service, routes=[
        {"path": "/limited", "rate_limit": {"rate": "1/h"}},
        {"path": "/broken", "breaker": {"window": 2, "min_calls": 2}},
        {"path": "/cached", "fallback": {"cache": {"shared": True}}}])
    gateway.get("/limited")
    gateway.get("/cached")
    service.handler = reply(500)
    eventually(lambda: gateway.get("/broken").outcome == "503 breaker_open")
    gateway.config["routes"].insert(0, {"path": "/added", "upstream": "service"})
    gateway.reload()
    assert [gateway.get(path).outcome for path in ("/limited", "/broken", "/cached")] == [
        "429 rate_limited", "503 breaker_open", "200 cache"]
    assert gateway.route("/limited")["requests"] == 2


def test_replies_cached_for_everyone_do_not_outlive_a_change_of_owner(upstream, serve):
    service = upstream()
    gateway = serve(service, route={"fallback": {"cache": {"per": ["X-Team"]}}})
    gateway.get(headers={"X-Team": "7"})
    gateway.config["routes"][0]["fallback"] = {"cache": {"per": ["X-User"]}}
    gateway.reload()
    service.handler = reply(500)
    assert gateway.get(headers={"X-User": "7"}).outcome == "500"


def test_health_carries_over(upstream, serve):
    sick, well = upstream(), upstream()
    sick.health = 503
    gateway = serve(sick, well, service={"health_check": {"path": "/healthz", "every": "30s"}})
    before = gateway.endpoint_states()
    gateway.reload()
    assert gateway.endpoint_states() == before and before[sick.address] == "unhealthy"
    assert {gateway.get().outcome for _ in range(20)} == {"200"} and sick.count == 0


def test_work_in_flight_still_counts_and_a_raised_limit_frees_waiters(upstream, serve):
    service = upstream(Gate())
    gateway = serve(service, service={"concurrency": {"max": 2}})
    for _ in range(2):
        gateway.begin()
    service.wait_for(2)
    gateway.reload()
    for _ in range(3):
        gateway.begin()
    gateway.wait_for_queue(3)
    gateway.config["upstreams"]["service"]["concurrency"]["max"] = 4
    gateway.reload()
    service.wait_for(4)
    holds_for(0.2, lambda: service.count == 4)


@pytest.mark.threads
def test_a_hundred_reloads_under_load_lose_nothing(upstream, serve):
    endpoints = [upstream() for _ in range(3)]
    gateway = serve(*endpoints, workers=4, service={"concurrency": {"max": 3}})
    with Load(gateway.address) as reads, Load(gateway.address, method="POST", keep_alive=False) as writes:
        for n in range(100):
            endpoints_of(gateway)[:] = [endpoints[n % 3].address, endpoints[(n + 1) % 3].address]
            gateway.config["routes"][0]["deadline"] = f"{20 + n}s"
            gateway.reload()
            reads.wait_for_more(2)
    assert set(reads.outcomes) == set(writes.outcomes) == {"200"}
    assert sum(r.method == "POST" for e in endpoints for r in e.requests) == writes.outcomes["200"]


@pytest.mark.threads
def test_a_rolling_restart_of_every_instance_loses_nothing(upstream, serve):
    endpoints = [upstream() for _ in range(3)]
    gateway = serve(*endpoints, workers=4)
    with Load(gateway.address) as load:
        for endpoint in endpoints:
            load.wait_for_more(100)
            endpoint.stop()
            load.wait_for_more(100)
            endpoint.start()
        load.wait_for_more(100)
    assert set(load.outcomes) == {"200"}


def test_a_change_that_needs_a_restart_is_not_silently_ignored(upstream, serve):
    gateway = serve(upstream())
    gateway.write(gateway.config | {"listen": "127.0.0.2:0"})
    response = gateway.admin("POST", "/reload", body="")
    assert (response.status == 400 and "listen" in response.text) or "on 127.0.0.2" in gateway.log
    assert gateway.status()["ready"]


def test_sighup_does_not_end_a_gateway_that_has_no_file(upstream, launch):
    gateway = launch(None, arguments=["--listen", "127.0.0.1:0", "--upstream", upstream().address])
    gateway.process.send_signal(signal.SIGHUP)
    holds_for(0.2, lambda: gateway.get().outcome == "200")
