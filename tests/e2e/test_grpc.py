"""A real gRPC client reaches a real gRPC server through the gateway. Messages are bare bytes."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc import StatusCode

from harness import PATIENCE, eventually, holds_for, reply, reserve_port
from harness.http2 import Http2Client, Http2Upstream

GRPC = {"Content-Type": "application/grpc", "TE": "trailers"}
EMPTY_MESSAGE = bytes(5)
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


class Service(grpc.GenericRpcHandler):
    """`handler(requests, context)` yields the replies to any call: on the wire, the four kinds are one."""

    def __init__(self, handler):
        self.handler, self.calls = handler, []
        self.health, self.asked = SERVING, []
        self._server = grpc.server(ThreadPoolExecutor(16), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def service(self, details):
        if details.method == "/grpc.health.v1.Health/Check":
            return grpc.unary_unary_rpc_method_handler(self._check)
        self.calls.append(dict(details.invocation_metadata))
        return grpc.stream_stream_rpc_method_handler(self.handler)

    def _check(self, request, context):
        self.asked.append(request[2:])  # after the field's tag and length
        if isinstance(self.health, StatusCode):
            context.abort(self.health, "")
        return self.health

    def stop(self):
        self._server.stop(0).wait()


def echo(requests, context):
    yield from requests


def failing(code, after=()):
    def handle(requests, context):
        list(requests)
        yield from after
        context.set_trailing_metadata([("why", "because")])
        context.abort(code, "naïve 100%")
    return handle


class Rig:
    def __init__(self, service, gateway):
        self.service, self.gateway = service, gateway
        self.channel = grpc.insecure_channel(
            gateway.address, [("grpc.enable_retries", 0), ("grpc.enable_http_proxy", 0)])
        self.unary, self.download, self.upload, self.chat = (
            getattr(self.channel, kind)("/bank.Accounts/Call")
            for kind in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"))

    def code(self, timeout=PATIENCE):
        call = self.download(b"", timeout)
        try:
            list(call)
        except grpc.RpcError:
            pass
        return call.code()


@pytest.fixture
def rig(serve):
    rigs = []

    def start(handler=echo, service={}, **keys):
        endpoint = Service(handler)
        rigs.append(Rig(endpoint, serve(endpoint, service={"protocol": "http2"} | service, **keys)))
        return rigs[-1]
    yield start
    for each in rigs:
        each.channel.close()
        each.service.stop()


def test_a_unary_call_keeps_its_metadata(rig):
    def handle(requests, context):
        context.send_initial_metadata([("first", "1")])
        context.set_trailing_metadata([("last-bin", b"\0\xff")])
        yield from requests

    bank = rig(handle)
    for message in (b"", b"small", bytes(3_000_000)):
        answer, call = bank.unary.with_call(message, PATIENCE, [("token-bin", b"\1\2")])
        assert answer == message and bank.service.calls[-1]["token-bin"] == b"\1\2"
        assert ("first", "1") in call.initial_metadata()
        assert ("last-bin", b"\0\xff") in call.trailing_metadata()


def test_streams_flow_in_either_direction(rig):
    messages = [bytes([n]) * 20_000 for n in range(100)]
    bank = rig(lambda requests, context: iter(messages))
    assert list(bank.download(b"", PATIENCE)) == messages
    bank.service.handler = lambda requests, context: iter([b"".join(requests)])
    assert bank.upload(iter(messages), PATIENCE) == b"".join(messages)


def test_a_conversation_takes_turns_and_outlasts_the_routes_deadline(rig):
    def greet(requests, context):
        yield b"hello"
        yield from requests

    outbox = queue.Queue()
    call = rig(greet, route={"deadline": "1s"}).chat(iter(outbox.get, None))
    assert next(call) == b"hello"
    for word in (b"one", b"two", b"three"):
        time.sleep(0.4)
        outbox.put(word)
        assert next(call) == word
    outbox.put(None)
    assert list(call) == [] and call.code() == StatusCode.OK


@pytest.mark.parametrize("after", [[], [b"some"]], ids=["at once", "after a message"])
def test_a_status_arrives_with_its_details(rig, after):
    call = rig(failing(StatusCode.NOT_FOUND, after)).download(b"", PATIENCE)
    assert [next(call) for _ in after] == after
    assert (call.exception().code(), call.details()) == (StatusCode.NOT_FOUND, "naïve 100%")
    assert ("why", "because") in call.trailing_metadata()


def test_a_cancellation_reaches_the_server(rig):
    ended = threading.Event()

    def handle(requests, context):
        context.add_callback(ended.set)
        yield b"first"
        ended.wait(2 * PATIENCE)

    call = rig(handle).download(b"")
    next(call)
    call.cancel()
    assert ended.wait(PATIENCE)


def test_the_server_learns_the_callers_deadline(rig):
    bank = rig(lambda requests, context: iter([str(context.time_remaining()).encode()]),
               route={"reserve": "2s"})
    assert 5 < float(bank.unary(b"", 10)) <= 8.1


def test_the_routes_deadline_ends_a_call_that_has_no_answer(rig):
    def hang(requests, context):
        while context.is_active():
            time.sleep(0.01)
        yield b""

    with pytest.raises(grpc.RpcError) as raised:
        rig(hang, route={"deadline": "1s"}, service={"linger": "50ms"}).unary(b"", PATIENCE)
    assert raised.value.code() == StatusCode.DEADLINE_EXCEEDED
    assert ("stopbank-refusal", "outcome_unknown") in raised.value.trailing_metadata()


@pytest.mark.parametrize("after", [[], [b"some"]], ids=["at once", "in trailers"])
@pytest.mark.parametrize("code, counts", [
    (StatusCode.UNAVAILABLE, True), (StatusCode.INTERNAL, True), (StatusCode.NOT_FOUND, False),
    (StatusCode.FAILED_PRECONDITION, False), (StatusCode.UNAUTHENTICATED, False)])
def test_only_the_servers_own_faults_open_the_breaker(rig, code, counts, after):
    bank = rig(failing(code, after), service={"breaker": {"window": 4, "min_calls": 4}})
    codes = [bank.code() for _ in range(8)]
    assert codes == [code] * 4 + [StatusCode.UNAVAILABLE if counts else code] * 4
    assert len(bank.service.calls) == (4 if counts else 8)
    eventually(lambda: bank.gateway.route()["requests"] == 8)
    assert bank.gateway.route()["useful"] == (0 if counts else 8)


@pytest.mark.parametrize("idempotent, after, attempts", [(False, [], 1), (True, [], 3), (True, [b"some"], 1)])
def test_only_an_idempotent_call_with_no_answer_yet_is_retried(rig, idempotent, after, attempts):
    bank = rig(failing(StatusCode.UNAVAILABLE, after), route={"idempotent": idempotent})
    assert (bank.code(), len(bank.service.calls)) == (StatusCode.UNAVAILABLE, attempts)


def test_a_call_over_tls(rig, authority):
    bank = rig(listen=[{"address": "127.0.0.1:0", "tls": authority.issue().files}])
    with open(authority.file, "rb") as roots, grpc.secure_channel(
            bank.gateway.address, grpc.ssl_channel_credentials(roots.read()),
            [("grpc.enable_http_proxy", 0)]) as channel:
        assert channel.unary_unary("/bank.Accounts/Call")(b"secret", PATIENCE) == b"secret"


@pytest.mark.parametrize("setting, name", [(True, b""), ("bank.Accounts", b"bank.Accounts")])
def test_health_is_asked_for_in_grpc(rig, setting, name):
    bank = rig(service={"health_check": {"grpc": setting, "every": "50ms"}})
    eventually(lambda: len(bank.service.asked) > 3)
    assert set(bank.service.asked) == {name} and bank.code() == StatusCode.OK
    for ill in (NOT_SERVING, StatusCode.NOT_FOUND, b""):
        bank.service.health = ill
        eventually(lambda: bank.gateway.endpoint_states()[bank.service.address] == "unhealthy")
        bank.service.health = SERVING
        eventually(lambda: bank.gateway.endpoint_states()[bank.service.address] != "unhealthy")


def call(gateway, target="/bank.Accounts/Call", headers={}):
    return gateway.connect(kind=Http2Client).begin(
        "POST", target, GRPC | headers, EMPTY_MESSAGE)


def trailers_only(status, more={}):
    return lambda exchange: exchange.wire.send_head(
        {":status": 200, "Content-Type": "application/grpc", "grpc-status": status} | more, end=True)


def test_a_trailers_only_reply_keeps_its_shape(upstream, serve):
    service = upstream(trailers_only(5), kind=Http2Upstream)
    stream = call(serve(service, service={"protocol": "http2"}))
    assert stream.response()["grpc-status"] == "5" and stream.ended_with_head
    assert service.last["TE"] == "trailers"


@pytest.mark.parametrize("route, reason, code, pushback", [
    ({"path": "/other"}, "no_route", 12, False),
    ({"when_flag": {"closed": "refuse"}}, "maintenance", 14, True),
    ({"rate_limit": {"rate": "1/m"}}, "rate_limited", 8, True),
    ({"max_body": "1B"}, "body_too_large", 8, False),
    ({}, "upstream_failed", 14, False),
])
def test_a_refusal_is_trailers_only(serve, route, reason, code, pushback):
    reservation, nobody = reserve_port()
    with reservation:
        gateway = serve(nobody, service={"protocol": "http2"}, routes=[{"path": "/"} | route],
                        flags={"closed": True})
        if reason == "rate_limited":
            call(gateway).response()
        stream = call(gateway)
        response = stream.response()
    assert (response.outcome, response["grpc-status"]) == (f"200 {reason}", str(code))
    assert stream.ended_with_head and response["Content-Type"] == "application/grpc"
    assert response["grpc-message"]
    assert not pushback or 0 < int(response["grpc-retry-pushback-ms"]) <= 120_000


def test_a_write_in_doubt_tells_the_client_not_to_retry(upstream, serve):
    service = upstream(lambda exchange: exchange.close(), kind=Http2Upstream)
    response = call(serve(service, service={"protocol": "http2"})).response()
    assert response.outcome == "200 outcome_unknown" and int(response["grpc-retry-pushback-ms"]) < 0


def test_the_servers_pushback_delays_or_forbids_a_retry(upstream, serve):
    service = upstream(trailers_only(14, {"grpc-retry-pushback-ms": -1}), kind=Http2Upstream)
    gateway = serve(service, service={"protocol": "http2", "retry": {"attempts": 2}},
                    route={"idempotent": True})
    assert (call(gateway).response()["grpc-status"], service.count) == ("14", 1)
    service.handler = trailers_only(14, {"grpc-retry-pushback-ms": 400})
    call(gateway).response()
    assert service.count == 3 and service.last.at - service.requests[1].at > 0.39


def test_grpc_timeout_bounds_the_whole_call(upstream, serve):
    def trickle(exchange):
        exchange.begin_chunks(headers={"Content-Type": "application/grpc"})
        while exchange.upstream.running:
            exchange.send(EMPTY_MESSAGE)
            time.sleep(0.02)

    service = upstream(trickle, kind=Http2Upstream)
    stream = call(serve(service, service={"protocol": "http2"}), headers={"grpc-timeout": "1500m"})
    stream.read_head()
    holds_for(0.1, lambda: not stream.ended)
    eventually(lambda: stream.ended or stream.reset_code)
    assert stream.reset_code or ("grpc-status", "4") in stream.trailers


def test_a_reply_that_is_not_grpc_is_left_for_the_client_to_map(upstream, serve):
    service = upstream(reply(404, "no such page"), kind=Http2Upstream)
    response = call(serve(service, service={"protocol": "http2"})).response()
    assert (response.outcome, response.text) == ("404", "no such page")
