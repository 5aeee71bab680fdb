"""Degraded answers: always marked, only for reads, and never another caller's."""

import time

import pytest

from harness import Gate, chunk, eventually, reply

STATIC = {"status": 200, "body": "[]", "headers": {"Content-Type": "application/json"}}
OWNED = {"per": ["Authorization"]}
ALICE, BOB = {"Authorization": "alice"}, {"Authorization": "bob"}
DOWN = reply(503, "down")


@pytest.fixture
def cached(upstream, serve):
    """cached(handler, cache) gives a gateway with a cached fallback, and its upstream."""
    def start(handler=reply(body="good"), cache={"shared": True}, service={}, **keys):
        endpoint = upstream(handler)
        return serve(endpoint, service={"retry": "off", "breaker": "off"} | service,
                     route={"fallback": {"cache": cache}}, **keys), endpoint
    return start


def echo(*names, headers=None):
    return lambda exchange: exchange.reply(
        body=" ".join(str(exchange.request[name]) for name in names), headers=headers)


@pytest.mark.parametrize("failure", [DOWN, reply(500), lambda exchange: exchange.reset(), Gate()],
                         ids=["503", "500", "reset", "silence"])
def test_a_static_answer_stands_in_for_a_failed_read(upstream, serve, failure):
    client = serve(upstream(failure), route={"fallback": {"static": STATIC}, "deadline": "1s"}).connect()
    response = client.get()
    assert (response.outcome, response.text) == ("200 static", "[]")
    assert (response["Content-Type"], response["Cache-Control"]) == ("application/json", "no-store")


def test_a_write_gets_the_truth(upstream, serve):
    service = upstream()
    gateway = serve(service, route={"fallback": {"cache": {"shared": True}, "static": STATIC}})
    gateway.get()
    service.handler = DOWN
    assert {gateway.request(method).outcome for method in ("OPTIONS", "POST", "PUT", "DELETE")} == {"503"}


def test_the_last_good_reply_is_served_marked_and_aged(cached):
    gateway, service = cached(lambda exchange: exchange.reply(
        body=f"v{exchange.number}", headers={"Content-Type": "text/x", "Cache-Control": "max-age=60"}))
    assert [(r.outcome, r.text) for r in (gateway.get(), gateway.get())] == [("200", "v1"), ("200", "v2")]
    service.stop()
    time.sleep(1.1)
    client = gateway.connect()
    head, response = client.request("HEAD"), client.get()
    assert (head.outcome, head["Content-Length"]) == ("200 cache", "2")
    assert (response.outcome, response.text, response["Content-Type"]) == ("200 cache", "v2", "text/x")
    assert response["Cache-Control"] == "no-store" and 1 <= int(response["Age"]) < 15


def test_a_chunked_reply_is_kept_whole(cached):
    gateway, service = cached(lambda exchange: exchange.begin_chunks() or exchange.send(
        chunk("a" * 100_000) + chunk("b") + chunk("")))
    gateway.get()
    service.handler = DOWN
    assert gateway.get().text == "a" * 100_000 + "b"


def test_cache_comes_before_static(upstream, serve):
    service = upstream()
    gateway = serve(service, route={"fallback": {"cache": {"shared": True}, "static": STATIC}})
    gateway.get("/seen")
    service.handler = DOWN
    assert [gateway.get(path).outcome for path in ("/seen", "/unseen")] == ["200 cache", "200 static"]


def test_it_is_served_while_the_breaker_is_open(cached):
    gateway, service = cached(service={"breaker": {"window": 2, "min_calls": 2}})
    gateway.get()
    service.handler = DOWN
    eventually(lambda: gateway.get("/unseen").outcome == "503 breaker_open")
    assert gateway.get().outcome == "200 cache"


def test_it_is_served_to_a_request_that_is_shed(cached):
    gateway, service = cached(service={"concurrency": {"max": 1}, "queue": {"max_wait": "50ms"}})
    gateway.get()
    service.handler = Gate()
    gateway.begin()
    service.wait_for(2)
    assert gateway.get().outcome == "200 cache"


@pytest.mark.parametrize("status", [401, 403, 404, 429])
def test_a_4xx_is_never_masked(cached, status):
    gateway, service = cached()
    gateway.get()
    service.handler = reply(status)
    assert gateway.get().outcome == str(status)


@pytest.mark.parametrize("status", [401, 403, 404, 410])
def test_what_the_upstream_has_since_withheld_does_not_come_back(cached, status):
    gateway, service = cached(cache=OWNED)
    for service.handler in (reply(), reply(status), DOWN):
        response = gateway.get(headers=ALICE)
    assert response.outcome == "503"


def test_each_owner_gets_only_their_own(cached):
    gateway, service = cached(echo("Authorization"), OWNED)
    for headers in (ALICE, {"Authorization": "carol"}, {}):
        gateway.get("/balance", headers)
    service.handler = DOWN
    assert [gateway.get("/balance", owner).text for owner in (ALICE, BOB, {})] == ["alice", "down", "down"]


def test_owners_cannot_be_confused_by_how_their_fields_split(cached):
    gateway, service = cached(cache={"per": ["X-A", "X-B"]})
    gateway.get(headers={"X-A": "ab", "X-B": "c"})
    gateway.get(headers={"X-A": ["me", "alice"], "X-B": ["me", "alice"]})
    service.handler = DOWN
    for a, b in [("a", "bc"), ("me", "me"), ("alice", "alice"), (["me", "bob"], ["me", "bob"])]:
        assert gateway.get(headers={"X-A": a, "X-B": b}).outcome == "503", (a, b)


def test_host_tenant_and_query_are_part_of_the_key(cached):
    gateway, service = cached(tenant={"header": "X-Tenant"})
    asked = {"Host": "a.example", "X-Tenant": "a"}
    gateway.get("/?page=1", asked)
    service.handler = DOWN
    assert gateway.get("/?page=1", asked).outcome == "200 cache"
    for target, change in [("/?page=2", {}), ("/?page=1", {"Host": "b.example"}),
                           ("/?page=1", {"X-Tenant": "b"}), ("/?page=1", {"X-Tenant": None})]:
        assert gateway.get(target, asked | change).outcome == "503", (target, change)


def test_vary_is_respected(cached):
    gateway, service = cached(echo("Accept-Language", headers={"Vary": "Accept-Encoding, accept-language"}))
    for language in ("de", "fr"):
        gateway.get(headers={"Accept-Language": language})
    service.handler = DOWN
    assert [gateway.get(headers={"Accept-Language": language}).text
            for language in ("de", "fr", "es", None)] == ["de", "fr", "down", "down"]


def kept(gateway, service, cases):
    """The names of those cases of (request fields, handler) whose reply is served again in an outage."""
    def is_kept(target, fields, handler):
        for service.handler in (handler, DOWN):
            response = gateway.get(target, fields)
        return "Stopbank-Fallback" in response
    return [name for n, (name, case) in enumerate(cases.items()) if is_kept(f"/{n}", *case)]


def control(value):
    return reply(headers={"Cache-Control": value})


def test_some_replies_are_never_kept(cached):
    assert kept(*cached(cache=OWNED), {
        "private": (ALICE, control("private")),
        "no-store": (ALICE, control("max-age=5, No-Store")),
        "no-store in a second field": (ALICE, control(["public", "no-store"])),
        "no-store in the request": (ALICE | {"Cache-Control": "no-store"}, reply()),
        "a cookie": (ALICE, reply(headers={"Set-Cookie": "a=b", "Cache-Control": "public"})),
        "varies on anything": (ALICE, reply(headers={"Vary": "*"})),
        "a part": (ALICE | {"Range": "bytes=0-1"}, reply(206, headers={"Content-Range": "bytes 0-1/9"})),
        "not modified": (ALICE | {"If-None-Match": '"a"'}, reply(304, "")),
    }) == ["private"]


def test_a_shared_cache_keeps_nothing_personal_unless_it_is_public(cached):
    assert kept(*cached(), {
        "private": ({}, control("private")),
        "authorized": (ALICE, reply()),
        "with a cookie": ({"Cookie": "a=b"}, reply()),
        "authorized, public": (ALICE, control("public")),
        "with a cookie, public": ({"Cookie": "a=b"}, control("max-age=5, public")),
    }) == ["authorized, public", "with a cookie, public"]


def test_a_reply_to_head_does_not_replace_the_body(cached):
    gateway, service = cached()
    gateway.get()
    gateway.request("HEAD")
    service.handler = DOWN
    assert gateway.get().text == "good"


@pytest.mark.parametrize("write", [reply(204, ""), lambda exchange: exchange.reset()],
                         ids=["successful", "of unknown outcome"])
def test_a_write_drops_every_copy_of_its_url(cached, write):
    gateway, service = cached(cache=OWNED, workers=4)
    for target, owner in [("/a", ALICE), ("/a", BOB), ("/b", ALICE)]:
        gateway.get(target, owner)
    service.handler = write
    gateway.post("/a")
    service.handler = DOWN
    assert {gateway.get("/a", owner).outcome for owner in [ALICE, BOB] * 4} == {"503"}
    assert gateway.get("/b", ALICE).outcome == "200 cache"


def test_a_write_through_another_route_drops_the_copy_too(upstream, serve):
    service = upstream()
    gateway = serve(service, routes=[
        {"path": "/", "methods": ["GET"], "fallback": {"cache": {"shared": True}}},
        {"path": "/", "methods": ["POST"]}])
    gateway.get()
    gateway.post()
    service.handler = DOWN
    assert gateway.get().outcome == "503"


def test_a_read_that_a_write_overtook_is_not_kept(cached):
    gate = Gate(reply(body="before the write"))
    gateway, service = cached(gate)
    read = gateway.begin()
    service.wait_for(1)
    service.handler = reply()
    gateway.post()
    gate.open()
    read.response()
    service.handler = DOWN
    assert gateway.get().outcome == "503"


def test_a_copy_expires(cached):
    gateway, service = cached(cache={"shared": True, "max_age": "1s"})
    gateway.get()
    service.handler = DOWN
    time.sleep(1.1)
    assert gateway.get().outcome == "503"


def test_the_cache_is_bounded_in_bytes(cached):
    gateway, service = cached(reply(body="x" * 10_000),
                              {"shared": True, "max_bytes": "1MiB", "max_reply_bytes": "16KiB"})
    client = gateway.connect()
    for n in range(300):
        client.get(f"/{n}")
    service.handler = reply(body="x" * 20_000)
    assert len(client.get("/large").body) == 20_000
    service.handler = DOWN
    held = [n for n in range(300) if client.get(f"/{n}").status == 200]
    assert 299 in held and len(held) <= 104
    assert client.get("/large").outcome == "503"


def test_a_write_drops_the_copy_however_the_host_is_spelled(cached):
    gateway, service = cached()
    gateway.get(headers={"Host": "shop.example"})
    gateway.post(headers={"Host": "SHOP.example"})
    service.handler = DOWN
    assert gateway.get(headers={"Host": "shop.example"}).outcome == "503"


def test_a_reply_is_not_kept_for_an_owner_whom_the_upstream_never_saw(cached):
    gateway, service = cached(echo("X-User"), {"per": ["X-User"]})
    gateway.get(headers={"X-User": "alice", "Connection": "X-User"})
    service.handler = DOWN
    assert gateway.get(headers={"X-User": "alice"}).text in ("alice", "down")


def test_a_get_with_a_body_is_not_answered_from_anothers_copy(cached):
    gateway, service = cached(lambda exchange: exchange.reply(body=exchange.request.body))
    gateway.request("GET", body="find alice")
    service.handler = DOWN
    assert [gateway.request("GET", body=body).outcome for body in ("find bob", None)] == ["503", "503"]


def test_an_encoded_reply_is_not_served_to_a_caller_who_cannot_decode_it(cached):
    gateway, service = cached(reply(headers={"Content-Encoding": "gzip"}))
    gateway.get(headers={"Accept-Encoding": "gzip"})
    service.handler = DOWN
    assert gateway.get(headers={"Accept-Encoding": "gzip"})["Content-Encoding"] == "gzip"
    assert gateway.get(headers={"Accept-Encoding": "identity"}).outcome == "503"
