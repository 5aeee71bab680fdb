"""What reaches the upstream, and what comes back."""

import email.utils
import time

import pytest

from harness import Client, chunk, reply

TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def test_the_request_arrives_as_sent(upstream, serve):
    service = upstream()
    headers = {"Host": "Shop.Example:8443", "X-Twice": ["a", "b"], "X-Empty": "", "X-Latin": "caf\xe9"}
    serve(service).request("PATCH", "/a%2fb//c;d?x=%20&y=+&x", headers, bytes(range(256)))
    request = service.last
    assert request.line == "PATCH /a%2fb//c;d?x=%20&y=+&x HTTP/1.1"
    assert request.body == bytes(range(256))
    assert [request[name] for name in headers] == ["Shop.Example:8443", "a, b", "", "caf\xe9"]


@pytest.mark.parametrize("status", [201, 302, 401, 404, 418, 429, 500, 599])
def test_the_upstreams_own_reply_reaches_the_caller(upstream, serve, status):
    service = upstream(reply(status, "its body", {"Set-Cookie": ["a=1", "b=2"]}))
    response = serve(service).get()
    assert (response.line, response.text) == (f"HTTP/1.1 {status} Scripted", "its body")
    assert response.all("Set-Cookie") == ["a=1", "b=2"]
    assert response.outcome == str(status) and service.count == 1


def test_unknown_methods_pass(upstream, serve):
    service = upstream()
    gateway = serve(service)
    for method in ("PROPFIND", "QUERY", "BREW"):
        assert gateway.request(method).status == 200
        assert service.last.method == method


def test_hop_by_hop_fields_stop_at_the_gateway(upstream, serve):
    hop = {"Connection": "keep-alive, X-Hop", "X-Hop": "1", "Keep-Alive": "timeout=50",
           "Proxy-Connection": "keep-alive", "Upgrade": "h2c"}
    service = upstream(reply(headers=hop | {"X-End": "1"}))
    response = serve(service).get(headers=hop | {"X-End": "1", "TE": "gzip"})
    for message in (service.last, response):
        assert message["X-End"] == "1"
        assert not [name for name in ("X-Hop", "Keep-Alive", "Proxy-Connection", "Upgrade", "TE")
                    if name in message]
        assert "x-hop" not in (message["Connection"] or "").lower()


def test_connection_cannot_strip_what_frames_or_attributes_a_request(upstream, serve):
    service = upstream()
    named = "Content-Length, Host, X-Forwarded-For, X-Timeout-Ms"
    response = serve(service).post(headers={"Connection": named}, body="GET /hidden HTTP/1.1\r\n\r\n")
    assert response.status in (200, 400)
    for request in service.requests:
        assert request.text == "GET /hidden HTTP/1.1\r\n\r\n"
        assert "Host" in request and "X-Forwarded-For" in request and "X-Timeout-Ms" in request


def test_the_upstream_is_told_who_called(upstream, serve):
    service = upstream()
    gateway = serve(service)
    gateway.connect(source="127.0.0.9").get(headers={"Host": "shop.example"})
    assert [service.last[f"X-Forwarded-{name}"] for name in ("For", "Proto", "Host")] == [
        "127.0.0.9", "http", "shop.example"]
    gateway.get(headers={"X-Forwarded-For": "192.0.2.1"})
    assert service.last["X-Forwarded-For"].split(", ")[-1] == "127.0.0.1"


def test_an_endpoint_written_as_a_url_is_called_by_its_own_name(upstream, serve):
    service = upstream()
    serve(f"http://localhost:{service.port}").get(headers={"Host": "shop.example"})
    assert service.last["Host"] == f"localhost:{service.port}"
    assert not [name for name, _ in service.last.fields if name.lower().startswith("x-forwarded")]


def test_a_trace_continues(upstream, serve):
    service = upstream()
    serve(service).get(headers={"traceparent": TRACEPARENT, "tracestate": "a=b"})
    assert service.last["traceparent"].startswith(TRACEPARENT[:36])
    assert service.last["tracestate"] == "a=b"


def test_large_cookies_pass_both_ways(upstream, serve):
    cookie = "session=" + "x" * 12_000
    service = upstream(reply(headers={"Set-Cookie": cookie}))
    client = serve(service).connect()
    assert client.get(headers={"Cookie": client.get()["Set-Cookie"]}).status == 200
    assert service.last["Cookie"] == cookie


def test_chunked_bodies_and_trailers_pass_both_ways(upstream, serve):
    def handle(exchange):
        exchange.begin_chunks()
        exchange.send(chunk("down") + b"4;ext=1\r\nload\r\n0\r\nX-Sum: 2\r\n\r\n")
    service = upstream(handle)
    client = serve(service).begin("POST", headers={"Transfer-Encoding": "chunked"})
    client.send(b'2;name="v"\r\nup\r\n' + chunk("load") + b"0\r\nX-Sum: 1\r\n\r\n")
    response = client.response()
    assert (service.last.text, service.last.trailers) == ("upload", [("X-Sum", "1")])
    assert (response.text, response.trailers) == ("download", [("X-Sum", "2")])


@pytest.mark.parametrize("method, raw", [
    ("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n"),
    ("HEAD", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
    ("GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 1000\r\n\r\n"),
    ("GET", "HTTP/1.1 204 No Content\r\n\r\n"),
])
def test_replies_without_a_body_leave_both_connections_usable(upstream, serve, method, raw):
    service = upstream(lambda exchange: exchange.send(raw))
    client = serve(service).connect()
    assert client.request(method)["Content-Length"] == ("1000" if "1000" in raw else None)
    service.handler = reply()
    assert client.get().text == "ok"
    assert service.connections == 1


def test_a_reply_that_ends_by_closing_arrives_whole(upstream, serve):
    def handle(exchange):
        exchange.send("HTTP/1.0 200 OK\r\n\r\n" + "x" * 100_000)
        exchange.close()
    assert serve(upstream(handle)).get().text == "x" * 100_000


def test_interim_replies_come_before_the_final_one(upstream, serve):
    def handle(exchange):
        exchange.send("HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n")
        exchange.reply()
    client = serve(upstream(handle)).connect()
    assert client.get()["Link"] == "</a.css>"
    assert client.response().text == "ok"


def test_header_edits_apply_both_ways_and_to_refusals(upstream, serve):
    edits = {"remove": ["X-Gone"], "set": {"X-Set": "new"}, "add": {"X-More": "2"}}
    fields = {"x-gone": "1", "x-set": ["old", "older"], "x-more": "1"}
    service = upstream(reply(headers=fields))
    gateway = serve(service, route={"request_headers": edits, "response_headers": edits})
    response = gateway.get(headers=fields)
    for message in (service.last, response):
        assert [message[name] for name in fields] == [None, "new", "1, 2"]
    service.stop()
    response = gateway.get()
    assert "Stopbank-Refusal" in response and response["X-Set"] == "new"


def test_ipv6_works_on_both_sides(upstream, serve):
    try:
        service = upstream(host="::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert serve(service, listen="[::1]:0").get().status == 200
    assert service.last["X-Forwarded-For"] == "::1"


def test_an_endpoint_may_be_a_host_name(upstream, serve):
    gateway = serve(f"localhost:{upstream().port}")
    assert {gateway.get().outcome for _ in range(5)} == {"200"}


def test_every_listener_serves(upstream, serve):
    gateway = serve(upstream(), listen=["127.0.0.1:0", "127.0.0.2:0"])
    assert len(gateway.addresses) == 2
    for address in gateway.addresses:
        with Client(address) as client:
            assert client.get().status == 200


def test_every_reply_is_dated(upstream, serve):
    gateway = serve(upstream(), routes=[{"path": "/known"}])
    for target in ("/known", "/unknown"):
        date = email.utils.parsedate_to_datetime(gateway.get(target)["Date"])
        assert abs(date.timestamp() - time.time()) < 20
