"""Which route a request takes, and how its path is rewritten."""

import pytest


@pytest.fixture
def router(upstream, serve):
    """router(name=keys, ...) gives a function from a request to its route's name, or to its refusal."""
    def start(**routes):
        gateway = serve(upstream(), routes=[
            keys | {"name": name, "response_headers": {"set": {"X-Route": name}}}
            for name, keys in routes.items()])

        def route_of(target, method="GET", host="any.example"):
            response = gateway.request(method, target, {"Host": host})
            return response["Stopbank-Refusal"] or response["X-Route"]
        return route_of
    return start


def test_the_longest_path_wins_on_whole_segments(router):
    route_of = router(root={"path": "/"}, deep={"path": "/api/v1"}, api={"path": "/api"})
    expected = {"/": "root", "/apis": "root", "/API": "root", "/?/api": "root", "/api": "api", "/api/": "api",
                "/api?x=/v1": "api", "/api/v10": "api", "/api/v1": "deep", "/api/v1/a/b": "deep"}
    assert {target: route_of(target) for target in expected} == expected


def test_a_star_matches_any_one_segment(router):
    route_of = router(orders={"path": "/users/*/orders"}, mine={"path": "/users/me/orders"},
                      me={"path": "/users/you"})
    expected = {"/users/7/orders/1": "orders", "/users/me/orders": "mine", "/users/you/orders": "orders",
                "/users/you/cards": "me", "/users/7/8/orders": "no_route", "/users/orders": "no_route"}
    assert {target: route_of(target) for target in expected} == expected


def test_hosts_match_without_case_or_port(router):
    route_of = router(other={"path": "/"}, sub={"path": "/", "host": "*.shop.example"},
                      shop={"path": "/", "host": "shop.example"})
    expected = {"shop.example": "shop", "SHOP.Example:8080": "shop", "eu.shop.example": "sub",
                "myshop.example": "other", "shop.example.org": "other", "[::1]:80": "other"}
    assert {host: route_of("/", host=host) for host in expected} == expected


def test_methods_choose_between_routes(router):
    route_of = router(rest={"path": "/"}, writes={"path": "/a", "methods": ["POST", "PUT"]},
                      reads={"path": "/a", "methods": ["GET"]})
    assert [route_of("/a", method) for method in ("GET", "POST", "PUT", "DELETE")] == [
        "reads", "writes", "writes", "rest"]


def test_a_target_in_absolute_form_is_routed_and_sent_by_its_own_host(upstream, serve):
    service = upstream()
    gateway = serve(service, routes=[{"path": "/a", "host": "shop.example"}])
    assert gateway.get("http://shop.example/a?b", {"Host": "other.example"}).status == 200
    assert (service.last.target, service.last["Host"]) == ("/a?b", "shop.example")


def test_connect_opens_no_tunnel(upstream, serve):
    service = upstream()
    assert "Stopbank-Refusal" in serve(service).request("CONNECT", service.address)
    assert service.connections == 0


@pytest.mark.parametrize("keys, expected", [
    ({}, {"/api/q/%2F/a%20b//c?d=%2e": "/api/q/%2F/a%20b//c?d=%2e"}),
    ({"strip_prefix": "/api"}, {"/api/q/%2F/a%20b//c": "/q/%2F/a%20b//c", "/api": "/", "/api?x": "/?x"}),
    ({"add_prefix": "/v2"}, {"/api/a": "/v2/api/a"}),
    ({"strip_prefix": "/api", "add_prefix": "/v2"}, {"/api/a%2F?x": "/v2/a%2F?x", "/api/": "/v2/"}),
], ids=["untouched", "stripped", "prefixed", "replaced"])
def test_the_rest_of_the_path_arrives_byte_for_byte(upstream, serve, keys, expected):
    gateway = serve(upstream(lambda exchange: exchange.reply(body=exchange.request.target)),
                    routes=[{"path": "/api"} | keys])
    assert {target: gateway.get(target).text for target in expected} == expected


def test_dot_segments_cannot_borrow_another_routes_policy(router):
    route_of = router(public={"path": "/public"}, admin={"path": "/admin"})
    targets = ["/public/../admin", "/public/%2e%2e/admin", "/public/.%2E/admin", "/public/a/../../admin",
               "/public/./../admin", "/public/.."]
    assert {target: route_of(target) for target in targets} == dict.fromkeys(targets, "bad_request")
    assert route_of("/public/..a/b..") == route_of("/public/a?to=../../admin") == "public"


def test_another_spelling_of_a_path_does_not_escape_its_route(router):
    route_of = router(rest={"path": "/"}, admin={"path": "/admin"})
    targets = ["/%61dmin", "//admin", "/./admin", "/a/../admin", "/a/..%2fadmin", "/admin%2Fusers"]
    assert [target for target in targets if route_of(target) not in ("admin", "bad_request")] == []
