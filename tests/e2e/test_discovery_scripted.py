"""Discovery against stand-ins: for Eureka, and for faults that a real registry cannot be made to show."""

import base64
import gzip
import json
import queue
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness import Gate, Load, Stopwatch, chunk, eventually, holds_for, reply
from registries import following, report, wait_for_endpoints, wait_for_error, wait_for_recovery


def query(request):
    return dict(parse_qsl(urlsplit(request.target).query))


def instance(upstream, **fields):
    return {"hostName": "unused.invalid", "ipAddr": upstream.host, "status": "UP",
            "port": {"$": upstream.port, "@enabled": "true"}} | fields


def eureka(*instances):
    """Like Netflix's server, it wants to send gzip, and XML unless asked for JSON."""
    def handle(exchange):
        if "gzip" not in (exchange.request["Accept-Encoding"] or "gzip"):
            return exchange.reply(406)
        if exchange.request.target != "/eureka/apps/web" or not instances:
            return exchange.reply(404, "")
        body = json.dumps({"application": {"name": "WEB", "instance": instances}})
        body = body if "json" in (exchange.request["Accept"] or "") else "<application/>"
        exchange.reply(200, gzip.compress(body.encode()), {"Content-Encoding": "gzip"})
    return handle


def from_eureka(registry, user="", empty_grace="10m"):
    return following({"eureka": {"url": f"http://{user}{registry.address}/eureka/", "app": "web"},
                      "refresh": "50ms", "empty_grace": empty_grace})


def consul(upstream, index=lambda exchange: 7):
    body = json.dumps([{"Service": {"Address": upstream.host, "Port": upstream.port}}])
    return lambda exchange: exchange.reply(200, body, {"X-Consul-Index": index(exchange)})


def from_consul(registry):
    return following({"consul": {"url": f"http://{registry.address}", "service": "web", "token": "a-secret"}})


def test_eureka_instances_that_are_up_get_the_traffic(upstream, launch):
    first, second = upstream(), upstream()
    registry = upstream(eureka(instance(first), instance(second, status="STARTING")))
    gateway = launch(from_eureka(registry, empty_grace="200ms"))
    wait_for_endpoints(gateway, first)
    registry.handler = eureka(instance(first, status="DOWN"),
                              instance(second, ipAddr=None, hostName="localhost"))
    wait_for_endpoints(gateway, second)
    assert (gateway.get().status, second.count) == (200, 1)
    registry.handler = eureka()
    eventually(lambda: gateway.get().outcome == "503 no_endpoints")
    wait_for_error(gateway, "no instance of web")


def test_a_malformed_entry_is_skipped_and_counted(upstream, launch):
    first, second = upstream(), upstream()
    registry = upstream(eureka(instance(first), instance(first, port={"$": "eighty"}), instance(second)))
    gateway = launch(from_eureka(registry))
    wait_for_endpoints(gateway, first, second)
    assert report(gateway)["skipped"] == gateway.metric("stopbank_discovery_skipped_entries") == 1


def test_the_gateway_is_not_ready_until_a_slow_registry_answers(upstream, launch):
    gate = Gate(eureka(instance(upstream())))
    registry = upstream(gate)
    gateway = launch(from_eureka(registry), ready=False)
    registry.wait_for(1)
    holds_for(0.3, lambda: gateway.admin("GET", "/readyz").status == 503)
    assert gateway.admin("GET", "/healthz").status == 200
    gate.open()
    gateway.wait_until_ready()
    assert gateway.get().status == 200


def test_no_bad_reply_costs_the_list_or_shows_the_password(upstream, launch):
    only = upstream()
    registry = upstream(eureka(instance(only)))
    gateway = launch(from_eureka(registry, user="me:a%40secret@", empty_grace="1ms"))
    assert registry.last["Authorization"] == "Basic " + base64.b64encode(b"me:a@secret").decode()
    huge = gzip.compress(b" " * (65 << 20), 1)
    with Load(gateway.address, callers=1) as load:
        for handler, words in [(reply(403, "a@secret"), "status 403"),
                               (reply(200, "<a@secret/>"), "not JSON"),
                               (reply(200, "{}"), "not an application"), (reply(500), "status 500"),
                               (lambda exchange: exchange.close(), "nothing"),
                               (reply(200, huge, {"Content-Encoding": "gzip"}), "larger than 64 MiB")]:
            registry.handler = handler
            wait_for_error(gateway, words)
            assert "secret" not in gateway.admin("GET", "/status").text + gateway.log
        registry.handler = eureka(instance(only))
        wait_for_recovery(gateway)
    assert set(load.outcomes) == {"200"}


def test_a_token_goes_to_no_proxy_and_follows_no_redirect(upstream, launch):
    elsewhere = upstream()
    registry = upstream(reply(307, headers={"Location": f"http://{elsewhere.address}/"}))
    proxies = {name: f"http://{elsewhere.address}" for name in ("http_proxy", "all_proxy", "ALL_PROXY")}
    gateway = launch(from_consul(registry), ready=False, env=proxies | {"no_proxy": "", "NO_PROXY": ""})
    wait_for_error(gateway, "redirects are not followed")
    assert registry.last["X-Consul-Token"] == "a-secret"
    assert elsewhere.connections == 0


def test_a_quiet_blocking_query_keeps_the_list_fresh_and_survives_a_reload(upstream, launch):
    gate = Gate(consul(upstream()))
    gate.let()
    registry = upstream(gate)
    gateway = launch(from_consul(registry))
    registry.wait_for(2)
    gateway.reload()
    stopwatch = Stopwatch()
    eventually(lambda: stopwatch.seconds > 2 and report(gateway)["age_seconds"] < 1.5)
    assert [query(request)["index"] for request in registry.requests] == ["0", "7"]


@pytest.mark.parametrize("index", [lambda exchange: exchange.number, lambda exchange: 0])
def test_a_consul_that_never_blocks_is_not_hammered(upstream, launch, index):
    registry = upstream(consul(upstream(), index))
    launch(from_consul(registry))
    registry.wait_for(7)
    assert registry.requests[6].at - registry.requests[0].at >= 1


def test_consul_access_rules_that_hide_every_instance_are_a_failure(upstream, launch):
    registry = upstream(reply(200, "[]", {"X-Consul-Results-Filtered-By-ACLs": "true"}))
    gateway = launch(from_consul(registry), ready=False)
    wait_for_error(gateway, "service:read")
    registry.wait_for(4)
    assert registry.requests[3].at - registry.requests[2].at >= 0.5  # the least that a third backoff can be


@pytest.mark.threads
def test_reloads_switch_registries_without_loss(upstream, launch):
    services = [upstream(), upstream()]
    registries = [upstream(eureka(instance(service))) for service in services]
    gateway = launch(from_eureka(registries[0]))
    with Load(gateway.address) as load:
        for turn in range(1, 8):
            gateway.reload(from_eureka(registries[turn % 2]))
            wait_for_endpoints(gateway, services[turn % 2])
    assert set(load.outcomes) == {"200"}
    asked = registries[0].count
    registries[1].wait_for(registries[1].count + 10)
    assert registries[0].count <= asked + 1


class ApiServer:
    """Lists `listed`. A watch plays the next script: a status, or events after which it ends."""

    def __init__(self, listed):
        self.listed, self.scripts = listed, queue.Queue()

    @staticmethod
    def slice(upstream, version):
        return {"metadata": {"name": str(upstream.port), "resourceVersion": version}, "addressType": "IPv4",
                "ports": [{"port": upstream.port}], "endpoints": [{"addresses": [upstream.host]}]}

    def __call__(self, exchange):
        if "watch" not in query(exchange.request):
            return exchange.reply(200, json.dumps({"metadata": {"resourceVersion": "listed"},
                                                   "items": [self.slice(self.listed, "old")]}))
        while self.scripts.empty():
            if exchange.wire.readable(0.01):
                return
        script = self.scripts.get()
        if isinstance(script, int):
            return exchange.reply(script)
        exchange.begin_chunks()
        for kind, body in script:
            line = json.dumps({"type": kind, "object": body}) + "\n"
            exchange.send(chunk(line[:20]) + chunk(line[20:]))
        exchange.send(chunk(""))


def from_kubernetes(registry, **keys):
    url = f"http://{registry.address}"
    return following({"kubernetes": {"url": url, "namespace": "shop", "service": "web"} | keys})


def test_a_watch_resumes_from_the_last_version_with_the_rotated_token(upstream, launch, tmp_path):
    first, second = upstream(), upstream()
    server = ApiServer(first)
    registry = upstream(server)
    (tmp_path / "token").write_text("before\n")
    gateway = launch(from_kubernetes(registry, token_file=str(tmp_path / "token")))
    registry.wait_for(2)
    (tmp_path / "token").write_text("after\n")
    server.scripts.put([("ADDED", server.slice(second, "added")),
                        ("BOOKMARK", {"metadata": {"resourceVersion": "marked"}})])
    wait_for_endpoints(gateway, first, second)
    registry.wait_for(3)
    asked = [(query(each).get("resourceVersion"), each["Authorization"]) for each in registry.requests]
    assert asked == [(None, "Bearer before"), ("listed", "Bearer before"), ("marked", "Bearer after")]


@pytest.mark.parametrize("script, failures", [
    (410, 0), ([("ERROR", {"code": 410})], 0),
    (429, 1), ([("ERROR", {"code": 500})], 1), ([("ADDED", 7)], 1)])
def test_a_watch_that_cannot_go_on_is_replaced_by_a_new_list(upstream, launch, script, failures):
    old, new = upstream(), upstream()
    server = ApiServer(old)
    gateway = launch(from_kubernetes(upstream(server)))
    server.listed = new
    server.scripts.put(script)
    wait_for_endpoints(gateway, new)
    assert report(gateway)["failures"] == failures
