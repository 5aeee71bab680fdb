"""Names in lists, A, AAAA and SRV records, against dnsmasq."""

import pytest

from harness import Load, Stopwatch, eventually, holds_for, reply
from registries import (Dnsmasq, following, report, wait_for_endpoints, wait_for_error, wait_for_failures,
                        wait_for_recovery)


@pytest.fixture
def dns(tmp_path):
    with Dnsmasq(tmp_path / "dns") as server:
        server.start()
        yield server


def asking(resolver, **discovery):
    return following({"refresh": "100ms", "empty_grace": "10m"} | discovery, resolver)


def srv(name, upstream, priority=0, weight=1):
    return f"--srv-host=_web._tcp.test,{name}.test,{upstream.port},{priority},{weight}"


@pytest.mark.threads
def test_traffic_follows_a_name_and_old_connections_drain(dns, upstream, launch):
    old = upstream(host="127.0.0.2")
    new = upstream(host="127.0.0.3", port=old.port)
    dns.set_hosts(web=[old.host])
    config = asking(dns, dns=f"web.test:{old.port}")
    config["upstreams"]["service"]["keep_alive"] = "10m"
    gateway = launch(config)
    wait_for_endpoints(gateway, old)
    with Load(gateway.address) as load:
        old.wait_for(20)
        dns.set_hosts(web=[new.host])
        new.wait_for(20)
        eventually(lambda: old.open_connections == 0)
    assert set(load.outcomes) == {"200"}


def test_a_brief_empty_answer_changes_nothing_and_a_lasting_one_wins(dns, upstream, launch):
    only = upstream()
    dns.set_hosts(web=[only.host])
    patient = launch(asking(dns, dns=f"web.test.:{only.port}"))
    hasty = launch(asking(dns, dns=f"web.test.:{only.port}", empty_grace="1s"))
    wait_for_endpoints(patient, only)
    wait_for_endpoints(hasty, only)
    stopwatch = Stopwatch()
    dns.set_hosts()
    eventually(lambda: hasty.get().outcome == "503 no_endpoints")
    assert stopwatch.seconds >= 1
    wait_for_error(patient, "no address")
    assert patient.get().status == 200
    dns.set_hosts(web=[only.host])
    eventually(lambda: hasty.get().status == 200)


def test_the_list_outlasts_the_resolver(dns, upstream, launch):
    only = upstream()
    dns.set_hosts(web=[only.host])
    gateway = launch(asking(dns, dns=f"web.test:{only.port}", empty_grace="100ms"))
    wait_for_endpoints(gateway, only)
    with Load(gateway.address) as load:
        dns.stop()
        wait_for_failures(gateway)
        eventually(lambda: report(gateway)["age_seconds"] >= 1)
        assert "web.test" in report(gateway)["error"]
        assert gateway.metric("stopbank_discovery_failing") == 1
        assert gateway.metric("stopbank_discovery_age_seconds") >= 1
        dns.start()
        wait_for_recovery(gateway)
        load.wait_for_more()
    assert set(load.outcomes) == {"200"}


def test_a_gateway_that_starts_before_its_resolver_becomes_ready_with_it(dns, upstream, launch):
    only = upstream()
    dns.set_hosts(web=[only.host])
    dns.stop()
    gateway = launch(asking(dns, dns=f"web.test:{only.port}"), ready=False)
    wait_for_failures(gateway)
    assert gateway.admin("GET", "/readyz").status == 503
    dns.start()
    gateway.wait_until_ready()
    assert gateway.get().status == 200


def test_every_address_of_one_family_is_an_endpoint(dns, launch):
    many = [f"127.0.1.{number}" for number in range(1, 201)]  # too many for a datagram
    dns.set_hosts(web=[*many, "::1"])
    gateway = launch(asking(dns, dns="web.test:9"))
    wait_for_endpoints(gateway, *(f"{address}:9" for address in many))
    dns.set_hosts(web=["0:0::1"])
    wait_for_endpoints(gateway, "[::1]:9")


def test_a_thousand_names_all_resolve(dns, launch):
    names = {f"n{number}": [f"127.0.{1 + number // 250}.{1 + number % 250}"] for number in range(1000)}
    dns.set_hosts(**names)
    gateway = launch(following(resolver=dns, endpoints=[f"{name}.test:9" for name in names]))
    wait_for_endpoints(gateway, *(f"{address}:9" for address, in names.values()))


def test_a_list_mixes_addresses_names_and_urls_and_survives_bad_names(dns, upstream, launch):
    numeric, local, called_by_name = upstream(), upstream(), upstream(host="127.0.0.2")
    dns.set_hosts(api=[called_by_name.host])
    gateway = launch(following(resolver=dns, endpoints=[
        "refused.invalid:9", "absent.test:9", numeric.address, f"localhost:{local.port}",
        f"http://api.test:{called_by_name.port}"]))
    wait_for_endpoints(gateway, numeric, local, called_by_name)
    eventually(lambda: gateway.get("/", {"Host": "shop.example"}) and local.count and called_by_name.count)
    assert local.last["Host"] == "shop.example"
    assert called_by_name.last["Host"] == f"api.test:{called_by_name.port}"
    assert report(gateway)["error"]


@pytest.mark.parametrize("source, query", [({"dns": "web.test:9"}, "query[A]"),
                                           ({"srv": "_web._tcp.test"}, "query[SRV]")])
def test_records_are_asked_for_again_when_their_ttl_ends(dns, launch, source, query):
    records = ["--host-record=web.test,127.0.0.1", "--srv-host=_web._tcp.test,web.test,9"]
    dns.start("--local-ttl=1", *records)
    gateway = launch(following(source, dns))
    eventually(lambda: dns.log_count(query) >= 2)
    dns.start("--local-ttl=300", *records)
    eventually(lambda: dns.log_count(query) == 1)
    holds_for(1.5, lambda: dns.log_count(query) == 1)
    wait_for_endpoints(gateway, "127.0.0.1:9")


def test_srv_uses_the_first_priority_that_resolves_by_weight(dns, upstream, launch):
    heavy, light, spare = upstream(), upstream(), upstream()
    dns.set_hosts(main=["127.0.0.1"], spare=["127.0.0.1"])
    dns.start(srv("main", heavy, 10, 90), srv("main", light, 10, 10), srv("spare", spare, 20))
    gateway = launch(asking(dns, srv="_web._tcp.test", empty_grace="100ms"))
    wait_for_endpoints(gateway, heavy, light)
    assert {gateway.get().status for _ in range(300)} == {200}
    assert 0 < light.count < heavy.count / 2
    dns.set_hosts(spare=["127.0.0.1"])
    wait_for_endpoints(gateway, spare)
    dns.start()
    wait_for_endpoints(gateway)
    wait_for_error(gateway, "no usable SRV record")


def test_a_registry_is_found_through_the_resolvers_and_kept_when_they_fail(dns, upstream, launch):
    registry = upstream(reply(404, headers={"Connection": "close"}), host="127.0.0.2")
    dns.set_hosts(eureka=[registry.host])
    url = f"http://eureka.test:{registry.port}"
    launch(asking(dns, eureka={"url": url, "app": "web"}))
    dns.stop()
    registry.wait_for(registry.count + 25)  # for longer than the name's TTL
    assert registry.last["Host"] == f"eureka.test:{registry.port}"
