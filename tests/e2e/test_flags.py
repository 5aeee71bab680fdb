"""Steering by flags, without a deploy."""

import pytest

from harness import Load, command, reply

STATIC = {"static": {"body": "later"}}


@pytest.fixture
def flagged(upstream, serve):
    """flagged(action) gives a gateway whose route does that under the flag "works", and its upstream."""
    def start(action="refuse", route={}, **keys):
        service = upstream()
        return serve(service, flags={"works": False}, route={"when_flag": {"works": action}} | route,
                     **keys), service
    return start


@pytest.mark.threads
def test_a_flag_is_in_force_on_the_next_request_of_every_worker(flagged):
    gateway, _ = flagged(workers=4)
    clients = [gateway.connect() for _ in range(12)]
    with Load(gateway.address, callers=2):
        for enabled, outcome in [(True, "503 maintenance"), (False, "200")] * 5:
            gateway.set_flag("works", enabled)
            assert {client.get().outcome for client in clients} == {outcome}


def test_a_refusal_carries_the_operators_message(flagged):
    message = 'Back at 5 "sharp" \\ <b>é</b>'
    gateway, service = flagged({"refuse": message})
    gateway.set_flag("works", True)
    response = gateway.post()
    assert response.outcome == "503 maintenance" and "Retry-After" in response
    assert response.json["detail"] == message and service.count == 0


def test_a_flag_can_serve_the_fallback_but_never_to_a_write(flagged):
    gateway, service = flagged("fallback", {"fallback": STATIC | {"cache": {"shared": True}}})
    gateway.get("/seen")
    gateway.set_flag("works", True)
    assert gateway.post("/seen").outcome == "503 maintenance"
    assert [gateway.get(path).outcome for path in ("/seen", "/unseen")] == ["200 cache", "200 static"]
    assert service.count == 1


def test_a_flag_can_reroute(upstream, flagged):
    standby = upstream(reply(body="standby"))
    gateway, _ = flagged({"upstream": "standby"}, upstreams={"standby": {"endpoints": [standby.address]}})
    assert gateway.post().text == "ok"
    gateway.set_flag("works", True)
    assert gateway.post().text == "standby"


@pytest.mark.parametrize("route, rest", [({}, "503 maintenance"), ({"fallback": STATIC}, "200 static")])
def test_a_flag_can_let_only_a_sample_through(flagged, route, rest):
    gateway, service = flagged({"sample": "20%"}, route)
    gateway.set_flag("works", True)
    client = gateway.connect()
    assert {client.get().outcome for _ in range(500)} == {"200", rest}
    assert 50 < service.count < 150


def test_a_change_is_shown_and_logged(flagged):
    gateway, _ = flagged()
    assert "works" not in gateway.log
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    assert gateway.admin("PUT", "/flags/works", as_curl_sends_it, '{"enabled": true}').status == 200
    assert gateway.admin("GET", "/flags").json == gateway.status()["flags"] == {"works": True}
    assert "works" in gateway.log


def test_an_unknown_flag_or_an_unclear_value_changes_nothing(flagged):
    gateway, _ = flagged()
    response = gateway.admin("POST", "/flags/wroks", body='{"enabled": true}')
    assert response.status == 404 and "wroks" in response.text
    for body in ("", "{", "{}", '{"enabled": "false"}', '{"enabled": 1}', "[" * 5000):
        assert gateway.admin("POST", "/flags/works", body=body).status in (400, 413), body
    assert gateway.status()["flags"] == {"works": False}


def test_the_command_lists_and_sets_flags(flagged):
    gateway, _ = flagged(admin={"address": "127.0.0.1:0", "token": "a-long-enough-secret"})
    flags = ["flags", "--admin", gateway.admin_address, "--token", gateway.token]
    assert command(*flags, "works", "on").returncode == 0
    assert gateway.get().outcome == "503 maintenance"
    assert command(*flags).stdout.split() == ["works", "on"]
    unknown = command(*flags, "wroks", "off")
    assert unknown.returncode != 0 and "wroks" in unknown.stderr
    assert command(*flags[:3], "works", "off").returncode != 0
    assert gateway.status()["flags"] == {"works": True}


def test_a_flag_that_was_set_survives_a_reload(flagged):
    gateway, _ = flagged()
    gateway.set_flag("works", True)
    gateway.config["flags"]["added"] = True
    gateway.reload()
    assert gateway.status()["flags"] == {"works": True, "added": True}
    assert gateway.get().outcome == "503 maintenance"


def test_a_flag_that_was_never_set_follows_the_file(flagged):
    gateway, _ = flagged()
    gateway.config["flags"]["works"] = True
    gateway.reload()
    assert gateway.get().outcome == "503 maintenance"


@pytest.mark.parametrize("stored, outcome", [(True, "503 maintenance"), (False, "200")])
def test_a_flag_survives_a_crash_when_there_is_a_store(flagged, launch, tmp_path, stored, outcome):
    gateway, _ = flagged(store=str(tmp_path / "stopbank.db") if stored else None)
    gateway.set_flag("works", True)
    gateway.kill()
    assert launch(gateway.config).get().outcome == outcome


def test_a_store_that_is_no_database_stops_start_up_and_is_left_alone(flagged, tmp_path):
    gateway, _ = flagged()
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database\n" * 100)
    gateway.write(gateway.config | {"store": str(notes)})
    result = command("run", gateway.file)
    assert result.returncode != 0 and "notes.txt" in result.stderr
    assert notes.read_text() == "not a database\n" * 100
