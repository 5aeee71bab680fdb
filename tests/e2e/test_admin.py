"""The admin port: probes, status, and who may use it."""

import pytest

from harness import Client, Gate, eventually, reply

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
