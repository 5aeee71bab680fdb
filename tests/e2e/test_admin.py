"""What operators see: status, metrics and the access log; and who may use the admin port."""

import json
import os
import subprocess

import pytest

from harness import Client, Gate, Load, eventually, program, reply

TOKEN = "a-long-enough-secret"
ENABLE = '{"enabled": true}'


def test_probes_answer_and_unknown_paths_do_not(upstream, serve):
    gateway = serve(upstream())
    assert [gateway.admin("GET", path).status for path in ("/healthz", "/readyz", "/nope")] == [200, 200, 404]
    assert gateway.admin("GET", "/reload").status == 405


def test_an_outage_upstream_does_not_make_the_gateway_unready(upstream, serve):
    service = upstream()
    gateway = serve(service)
    service.stop()
    for _ in range(10):
        assert gateway.get().status >= 500
    assert gateway.admin("GET", "/readyz").status == 200


def test_status_shows_the_work_in_hand(upstream, serve):
    service = upstream(Gate())
    gateway = serve(service, service={"concurrency": {"max": 2}})
    for _ in range(5):
        gateway.begin("POST", body="x" * 100)
    gateway.wait_for_queue(3)
    status = gateway.status()
    shown = status["upstreams"]["service"]
    assert (status["ready"], status["draining"], status["connections"]) == (True, False, 5)
    assert (shown["slots"], shown["max"]) == (2, 2)
    assert shown["queue"]["bytes"] >= 300 and shown["queue"]["oldest_seconds"] > 0
    assert [(e["address"], e["state"], e["outstanding"]) for e in shown["endpoints"]] == [
        (service.address, "up", 2)]


def test_only_real_answers_count_as_useful(upstream, serve):
    service = upstream()
    gateway = serve(service, route={"rate_limit": {"rate": "5/h", "burst": 5},
                                    "fallback": {"static": {"body": "[]"}}})
    outcomes = [gateway.get().outcome for _ in range(3)]
    service.handler = reply(500)
    outcomes += [gateway.get().outcome, gateway.post().outcome, gateway.post().outcome]
    assert outcomes == ["200"] * 3 + ["200 static", "500", "429 rate_limited"]
    eventually(lambda: gateway.route()["requests"] == 6)
    assert gateway.route()["useful"] == 3
    assert {reason: n for reason, n in gateway.route()["refused"].items() if n} == {"rate_limited": 1}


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


def test_a_token_guards_all_but_the_probes_and_metrics(upstream, serve):
    gateway = serve(upstream(), flags={"works": False}, admin={"address": "127.0.0.1:0", "token": TOKEN})
    for credentials in (None, "Bearer wrong", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer"):
        headers = {"Authorization": credentials}
        assert {gateway.admin("GET", path, headers).status
                for path in ("/healthz", "/readyz", "/metrics")} == {200}
        assert {gateway.admin("GET", path, headers).status for path in ("/status", "/flags")} == {401}
        assert {gateway.admin("POST", path, headers, ENABLE).status
                for path in ("/flags/works", "/reload")} == {401}
    assert gateway.status()["flags"] == {"works": False}
    assert TOKEN not in gateway.log + gateway.admin("GET", "/status").text


@pytest.mark.parametrize("headers", [{"Origin": "http://elsewhere.example"}, {"Origin": "null"},
                                     {"Host": "rebound.example"}, {"Sec-Fetch-Site": "cross-site"}], ids=str)
def test_a_page_from_another_origin_can_read_and_change_nothing(upstream, serve, headers):
    gateway = serve(upstream(), flags={"works": False})
    assert gateway.admin("GET", "/status", headers).status == 403
    assert gateway.admin("POST", "/flags/works", headers, ENABLE).status == 403
    own_page = {"Origin": f"http://{gateway.admin_address}"}
    assert gateway.admin("GET", "/flags", own_page).json == {"works": False}


def test_a_stalled_or_garbled_caller_does_not_block_the_admin_port(upstream, serve):
    gateway = serve(upstream())
    with Client(gateway.admin_address) as stalled, Client(gateway.admin_address) as garbled:
        stalled.send("GET /sta")
        garbled.send("\0\1\2\r\n\r\n")
        assert garbled.response().status == 400
        assert gateway.admin("GET", "/healthz").status == 200


def entries(path, count):
    eventually(lambda: path.exists() and path.read_text().count("\n") >= count)
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_access_log_describes_each_request_and_keeps_secrets_out(upstream, serve, tmp_path):
    service = upstream(lambda exchange: exchange.reply(503 if exchange.number == 1 else 200, "12345"))
    log = tmp_path / "access.log"
    client = serve(service, access_log=str(log), tenant={"header": "X-Tenant"},
                   routes=[{"path": "/a"}]).connect()
    client.get("/a/b?key=secret", {"Host": "shop.example", "X-Tenant": "acme", "Authorization": "secret"})
    client.get('/"\\', {"X-Tenant": '"\xff\t'})
    served, refused = entries(log, 2)
    assert served.items() >= {
        "method": "GET", "host": "shop.example", "path": "/a/b", "route": "/a", "upstream": "service",
        "endpoint": service.address, "tenant": "acme", "status": 200, "attempts": 2, "client": "127.0.0.1",
    }.items()
    assert served["duration_ms"] >= served["queued_ms"] >= 0 and served["bytes"] >= 5 and served["time"]
    assert (refused["status"], refused["refusal"], refused["path"]) == (404, "no_route", '/"\\')
    assert "secret" not in log.read_text()


@pytest.mark.threads
def test_the_access_log_is_complete_at_exit(upstream, serve):
    gateway = serve(upstream(), workers=4, access_log="-")
    with Load(gateway.address, callers=8) as load:
        load.wait_for_more(500)
    gateway.stop()
    assert len(entries(gateway.folder / "stdout", 1)) == load.outcomes["200"]


def test_an_access_log_that_nobody_reads_blocks_no_request(upstream, serve, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)):
        client = serve(upstream(), access_log=str(pipe)).connect()
        assert {client.get("/" + "x" * 4000).outcome for _ in range(1000)} == {"200"}
