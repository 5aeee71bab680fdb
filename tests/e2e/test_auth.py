"""A route that asks the user's own authentication service first."""

import pytest

from harness import Client, Gate, at_once, chunk, command, eventually, holds_for, reply, slow
from harness.http2 import Http2Client

AUTH = {"upstream": "auth", "path": "/check?realm=bank", "copy_headers": ["X-User", "X-Roles"]}
ALICE, BOB = {"Authorization": "token of alice"}, {"Authorization": "token of bob"}
SOFT = {"fallback": {"cache": {"per": ["X-User"]}, "static": {"body": "[]"}}}


def by_token(exchange):
    if token := exchange.request["Authorization"]:
        exchange.reply(headers={"X-User": token.split()[-1], "X-Internal": "secret"})
    else:
        exchange.reply(401, "who are you?", {"WWW-Authenticate": "Bearer"})


@pytest.fixture
def guarded(upstream, serve):
    """guarded(handler) gives a gateway, the authentication service with that handler, and the service."""
    def start(handler=by_token, route={}, auth={}, **keys):
        checker, service = upstream(handler), upstream()
        return serve(service, route={"auth": AUTH} | route,
                     upstreams={"auth": {"endpoints": [checker.address]} | auth}, **keys), checker, service
    return start


@pytest.mark.parametrize("kind", [Client, Http2Client])
@pytest.mark.parametrize("body", [None, b"", b"small", bytes(1_000_000)],
                         ids=["none", "empty", "small", "large"])
def test_an_allowed_request_goes_on_whole_with_the_copied_headers(guarded, kind, body):
    gateway, checker, service = guarded(slow(0.02, by_token))
    client = gateway.connect(kind=kind)
    for _ in range(2):
        assert client.request("PUT", "/a%2Fb?c", ALICE, body).outcome == "200"
        assert (service.last.method, service.last.target) == ("PUT", "/a%2Fb?c")
        assert service.last.body == (body or b"")
        assert (service.last["X-User"], service.last["X-Internal"]) == ("alice", None)
    assert (checker.count, checker.connections) == (2, 1)


def test_the_check_describes_the_request_and_cannot_be_told_otherwise(guarded):
    gateway, checker, _ = guarded()
    described = ["X-Original-Method", "X-Original-URI", "X-Forwarded-Method", "X-Forwarded-Uri"]
    dropped = {"Content-Type": "text/x", "If-None-Match": "*", "Range": "bytes=0-1", "X-User": "root",
               "X_Original_URI": "/public"}
    gateway.post("/pay?to=bob", ALICE | dropped | {"Cookie": "a=1"} | dict.fromkeys(described, "/public"))
    check = checker.last
    assert (check.method, check.target, check.body, check["Cookie"]) == ("GET", AUTH["path"], b"", "a=1")
    assert [check[name] for name in described] == ["POST", "/pay?to=bob"] * 2
    assert (check["X-Forwarded-For"], check["X-Forwarded-Host"]) == ("127.0.0.1", gateway.address)
    assert not any(name in check for name in [*dropped, "Content-Length"])


def test_no_spelling_of_a_copied_header_comes_from_the_caller(guarded):
    gateway, checker, service = guarded()
    client = gateway.begin("POST", headers=ALICE | {
        "x-user": ["root", "root"], "X_User": "root", "X.Roles": "root", "X-Roles": "root",
        "Transfer-Encoding": "chunked"})
    client.send(chunk("body") + b"0\r\nX-User: root\r\nX-Sum: 1\r\n\r\n")
    assert client.response().outcome == "200" and service.last.trailers == [("X-Sum", "1")]
    assert "root" not in str(service.last.fields)
    checker.handler = reply(204, "", {"X-Roles": ["a", "b"], "X-User": "alice"})
    gateway.get(headers={"Connection": "X-User"})
    assert (service.last.all("X-Roles"), service.last["X-User"]) == (["a", "b"], "alice")


@pytest.mark.parametrize("status", [401, 403])
def test_a_denial_reaches_the_caller(guarded, status):
    gateway, _, service = guarded(reply(status, "no", {"WWW-Authenticate": "Bearer"}), route=SOFT | {
        "response_headers": {"set": {"Access-Control-Allow-Origin": "*"}}})
    client = gateway.connect()
    for method, body in [("GET", None), ("POST", "body"), ("HEAD", None)] * 20:
        response = client.request(method, body=body)
        assert (response.outcome, response.text) == (str(status), "" if method == "HEAD" else "no")
        assert (response["WWW-Authenticate"], response["Access-Control-Allow-Origin"]) == ("Bearer", "*")
    assert service.count == 0 and gateway.route()["useful"] == 0
    assert gateway.route("/ (auth)")["breaker"] == "closed"


def test_a_denied_caller_is_not_asked_for_its_body(guarded):
    gateway, _, _ = guarded()
    expecting = {"Expect": "100-continue", "Content-Length": 4}
    assert gateway.request("POST", headers=expecting).status == 401
    assert gateway.request("POST", headers=expecting | ALICE).status == 100


@pytest.mark.parametrize("status, code", [(401, "16"), (403, "7"), (500, "14")])
def test_a_grpc_caller_gets_a_grpc_status(guarded, status, code):
    stream = guarded(reply(status))[0].connect(kind=Http2Client).begin(
        "POST", headers={"Content-Type": "application/grpc"}, body=bytes(5))
    assert (stream.response().status, stream.head["grpc-status"], stream.ended_with_head) == (200, code, True)


def cut_short(exchange):
    exchange.begin_chunks(headers={"X-User": "alice"})
    exchange.close()


@pytest.mark.parametrize("failure, outcome", [
    (reply(500), "502 upstream_failed"), (reply(404), "502 upstream_failed"),
    (reply(302), "502 upstream_failed"),
    (lambda exchange: exchange.reset(), "502 upstream_failed"), (cut_short, "502 upstream_failed"),
    (reply(headers={"Stopbank-Fallback": "static"}), "502 upstream_failed"),
    (reply(body=bytes(2_000_000)), "502 upstream_failed"), (lambda exchange: None, "504 deadline_exceeded"),
    (lambda exchange: exchange.begin_chunks(), "504 deadline_exceeded"),
], ids=["500", "404", "302", "reset", "cut short", "a fallback", "huge", "silence", "endless"])
def test_a_failure_closes_the_route_and_no_fallback_softens_it(guarded, failure, outcome):
    gateway, checker, service = guarded(route=SOFT | {"deadline": "700ms"}, auth={"linger": "50ms"})
    assert gateway.get(headers=ALICE).outcome == "200"
    checker.handler = failure
    responses = at_once(2, lambda n: gateway.request(["GET", "POST"][n], headers=ALICE | {"X-User": "alice"}))
    assert [response.outcome for response in responses] == [outcome] * 2 and service.count == 1
    assert "authentication" in responses[0].json["detail"]


def test_the_check_is_paid_for_from_the_requests_deadline(guarded):
    gateway, checker, service = guarded(slow(0.4, by_token), route={"deadline": "5s"})
    for stated, most in [(None, 5000), (3000, 3000)]:
        gateway.get(headers=ALICE | {"X-Timeout-Ms": stated})
        assert int(checker.last["X-Timeout-Ms"]) <= most and int(service.last["X-Timeout-Ms"]) <= most - 400


def test_the_check_is_retried_and_has_a_breaker(guarded):
    gateway, checker, _ = guarded(lambda exchange: exchange.reply(200 if exchange.number == 2 else 503),
                                  auth={"breaker": {"window": 2, "min_calls": 2}})
    assert (gateway.post().outcome, checker.count) == ("200", 2)
    gateway.post()
    response = gateway.post()
    assert response.outcome == "503 breaker_open" and int(response["Retry-After"]) > 1


@pytest.mark.threads
def test_checks_queue_for_their_upstream_and_leave_with_their_callers(guarded):
    gate = Gate(by_token)
    gateway, checker, service = guarded(gate, auth={"concurrency": {"max": 1}})
    clients = [gateway.begin(headers=ALICE) for _ in range(2)]
    gateway.wait_for_queue(1, "auth")
    leaver = gateway.begin(headers=BOB)
    gateway.wait_for_queue(2, "auth")
    leaver.reset()
    gateway.wait_for_queue(1, "auth")
    gateway.reload()
    gate.open()
    assert [client.response().outcome for client in clients] == ["200"] * 2
    holds_for(0.1, lambda: (checker.count, checker.peak, service.count) == (2, 1, 2))


def test_tenant_limits_are_charged_to_whom_the_service_names(guarded):
    gateway, _, _ = guarded(route={"rate_limit": {"rate": "1/h", "per": "tenant"}},
                            tenant={"header": "X-User", "weights": {"bob": 2}})
    as_bob = {"X-User": "bob"}
    assert [gateway.get(headers=headers).status
            for headers in (as_bob, ALICE | as_bob, ALICE | as_bob, BOB)] == [401, 200, 429, 200]
    eventually(lambda: gateway.route()["requests"] == 4)
    assert gateway.metric("stopbank_tenant_requests_total", tenant="bob") == 1


def test_a_cached_reply_goes_only_to_whom_the_service_names(guarded):
    gateway, _, service = guarded(route=SOFT | {"when_flag": {"closed": "fallback"}}, flags={"closed": False})
    service.handler = reply(body="alice's")
    gateway.get(headers=ALICE)
    gateway.set_flag("closed", True)
    as_alice = {"X-User": "alice"}
    assert [gateway.get(headers=headers).outcome
            for headers in (ALICE, BOB | as_alice, as_alice)] == ["200 cache", "200 static", "401"]


def test_a_stored_result_is_replayed_only_to_whom_the_service_names(guarded, tmp_path):
    gateway, _, service = guarded(route={"idempotency": {"per": ["X-User"]}, "buffer": True},
                                  store=str(tmp_path / "store.db"))
    keyed = {"Idempotency-Key": "one", "X-User": "alice"}
    responses = [gateway.post(headers=keyed | who) for who in (ALICE, ALICE, BOB, {})]
    assert [(each.status, each["Idempotent-Replayed"]) for each in responses] == [
        (200, None), (200, "true"), (422, None), (401, None)]
    assert [request["X-User"] for request in service.requests] == ["alice"]


def test_a_job_is_delivered_as_and_shown_only_to_whom_the_service_names(guarded, tmp_path):
    gateway, checker, service = guarded(route={"jobs": {"per": ["X-User"]}},
                                        store=str(tmp_path / "store.db"))
    later = {"Prefer": "respond-async", "X-User": "root"}
    assert gateway.post(headers=later).status == 401
    accepted = gateway.post(headers=later | ALICE)
    assert accepted.status == 202
    service.wait_for(1)
    assert (service.last["X-User"], checker.count) == ("alice", 2)
    eventually(lambda: gateway.get(accepted["Location"], ALICE).json.get("state") == "succeeded")
    assert [gateway.get(accepted["Location"], {"X-User": "alice"} | who).status
            for who in ({}, BOB)] == [401, 404]


def test_a_websocket_is_checked_before_it_opens(guarded):
    gateway, checker, service = guarded()
    service.handler = lambda exchange: (
        exchange.send("HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"),
        exchange.send(exchange.wire.read(4)))
    client, upgrade = gateway.connect(), {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert [client.get(headers=upgrade | who).status for who in ({}, ALICE)] == [401, 101]
    client.send("ping")
    assert client.read(4) == b"ping" and "Upgrade" not in checker.last


def test_it_combines_with_a_buffer(guarded):
    gateway, _, service = guarded(route={"buffer": True})
    client = gateway.begin("POST", headers=ALICE | {"Transfer-Encoding": "chunked"})
    client.send(chunk(bytes(500_000)) + chunk(""))
    assert client.response().outcome == "200"
    assert (service.last["Content-Length"], service.last["X-User"]) == ("500000", "alice")


@pytest.mark.parametrize("change, named", [
    ({"upstream": "auht"}, 'did you mean "auth"'), ({"path": "check"}, "auth.path"),
    ({"copy_headers": ["Content-Length"]}, "copy_headers"), ({"copy_headers": ["Host"]}, "copy_headers"),
])
def test_check_explains_a_setting_that_cannot_work(guarded, change, named):
    gateway, _, _ = guarded()
    gateway.config["routes"][0]["auth"] = AUTH | change
    gateway.write(gateway.config)
    result = command("check", gateway.file)
    assert result.returncode == 2 and named in result.stderr
