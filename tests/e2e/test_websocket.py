"""WebSocket tunnels and other long streams."""

import asyncio
import random
import threading
import time

import pytest
import websockets

from harness import MOST_IN_TRANSIT, PATIENCE, Gate, Stopwatch, eventually, holds_for, reply

UPGRADE = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
           "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}
AGREED = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
EVENTS = {"Accept": "text/event-stream"}


def echo_bytes(exchange):
    """Tunnels get their bytes back, streams never end, and the rest get a reply."""
    if exchange.request["Upgrade"]:
        exchange.send(AGREED)
        while True:
            exchange.send(exchange.wire.read(1))
    elif exchange.request["Accept"] or exchange.request.target == "/feed":
        exchange.begin_chunks(headers={"Content-Type": "text/event-stream"})
    else:
        exchange.reply()


def tunnel(gateway):
    client = gateway.connect()
    response = client.get(headers=UPGRADE)
    assert (response.status, response["Upgrade"], response["Connection"].lower()) == (101, "websocket",
                                                                                      "upgrade")
    return client


def works(client):
    client.send("ping")
    return client.read(4) == b"ping"


@pytest.mark.parametrize("secure", [False, True], ids=["ws", "wss"])
def test_a_real_client_talks_to_a_real_server(serve, authority, secure):
    async def echo(peer):
        async for message in peer:
            if message == "leave":
                return await peer.close(4001, "as asked")
            await peer.send(message)

    async def converse():
        pair = authority.issue()
        async with websockets.serve(echo, "127.0.0.1", 0, subprotocols=["chat"], max_size=None,
                                    ssl=pair.serving() if secure else None) as server:
            gateway = serve(f"127.0.0.1:{server.sockets[0].getsockname()[1]}",
                            service={"tls": {"ca": authority.file}} if secure else {},
                            listen=[{"address": "127.0.0.1:0"} | ({"tls": pair.files} if secure else {})])
            async with websockets.connect(f"ws{'s' * secure}://{gateway.address}/", subprotocols=["chat"],
                                          max_size=None,
                                          ssl=authority.trusting() if secure else None) as peer:
                for message in ("naïve", b"", random.Random(1).randbytes(3_000_000)):
                    await peer.send(message)
                    assert await peer.recv() == message
                await (await peer.ping())
                await peer.send("leave")
                await peer.wait_closed()
                assert (peer.subprotocol, peer.close_code, peer.close_reason) == ("chat", 4001, "as asked")

    asyncio.run(asyncio.wait_for(converse(), 2 * PATIENCE))


def test_upgrade_may_be_one_connection_option_of_several(upstream, serve):
    service = upstream(echo_bytes)
    assert works(tunnel(serve(service)))
    assert (service.last["Connection"].lower(), service.last["Upgrade"]) == ("upgrade", "websocket")
    assert service.last["Sec-WebSocket-Key"] == UPGRADE["Sec-WebSocket-Key"]


def test_bytes_that_come_with_the_agreement_are_kept(upstream, serve):
    assert tunnel(serve(upstream(lambda exchange: exchange.send(AGREED + "hello")))).read(5) == b"hello"


def test_a_declined_upgrade_opens_no_tunnel(upstream, serve):
    service = upstream(reply(403, "no"))
    client = serve(service, routes=[{"path": "/chat"}]).connect()
    client.send("GET /chat HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                "GET /private HTTP/1.1\r\nHost: a\r\n\r\n")
    assert client.response().outcome == "403"
    holds_for(0.2, lambda: service.targets == ["/chat"])


@pytest.mark.parametrize("headers", [{}, {"Connection": "Upgrade", "Upgrade": "h2c"}], ids=["none", "h2c"])
def test_only_a_websocket_that_was_asked_for_opens_a_tunnel(upstream, serve, headers):
    service = upstream(lambda exchange: exchange.send(AGREED))
    assert serve(service).get(headers=headers).outcome == "502 upstream_failed"
    assert "Upgrade" not in service.last


def test_either_side_may_close(upstream, serve):
    service = upstream(echo_bytes)
    gateway = serve(service)
    tunnel(gateway).close()
    eventually(lambda: service.open_connections == 0)
    service.handler = lambda exchange: (exchange.send(AGREED + "x" * 3_000_000), exchange.close())
    assert len(tunnel(gateway).read_to_end()) == 3_000_000


def test_a_tunnel_outlasts_the_deadline_and_the_body_limit_but_not_silence(upstream, serve):
    client = tunnel(serve(upstream(echo_bytes),
                          route={"deadline": "1s", "idle_timeout": "1s", "max_body": "8B"}))
    holds_for(1.3, lambda: works(client))
    assert client.closed_by_peer()


def test_traffic_one_way_keeps_a_tunnel_open(upstream, serve):
    def listen(exchange):
        exchange.send(AGREED)
        exchange.send(exchange.wire.read(15))

    client = tunnel(serve(upstream(listen), route={"idle_timeout": "1s"}))
    for _ in range(15):
        time.sleep(0.1)
        client.send("x")
    assert client.read(15) == b"x" * 15


def test_a_tunnel_pushes_back(upstream, serve):
    done = threading.Event()
    client = tunnel(serve(upstream(lambda exchange: (exchange.send(AGREED), done.wait(PATIENCE)))))
    client.socket.settimeout(0.7)
    with pytest.raises(TimeoutError):
        client.send(bytes(MOST_IN_TRANSIT))
    done.set()
    client.reset()


def test_a_reload_leaves_a_tunnel_alone(upstream, serve):
    gateway = serve(upstream(echo_bytes))
    client = tunnel(gateway)
    gateway.config["routes"].append({"path": "/new", "upstream": "service"})
    gateway.reload()
    holds_for(0.2, lambda: works(client))


def test_a_tunnel_and_a_slow_request_both_get_the_grace_time(upstream, serve):
    service, gate = upstream(echo_bytes), Gate()
    gateway = serve(service, drain={"grace": "2s"})
    client = tunnel(gateway)
    service.handler = gate
    slow = gateway.begin()
    service.wait_for(2)
    watch = Stopwatch()
    gateway.terminate()
    eventually(lambda: gateway.admin("GET", "/readyz").status == 503)
    gate.open()
    assert works(client) and slow.response().outcome == "200"
    gateway.wait_for_exit()
    assert watch.seconds > 1.9 and client.closed_by_peer()


@pytest.mark.threads
def test_long_streams_share_a_bound_that_leaves_other_requests_alone(upstream, serve):
    gateway = serve(upstream(echo_bytes), service={"max_streams": 3}, workers=4,
                    routes=[{"path": "/"}, {"path": "/feed", "streaming": True}])
    first = tunnel(gateway)
    kinds = [("/", EVENTS), ("/feed", {})]
    assert [gateway.begin("GET", *kind).read_head().status for kind in kinds] == [200, 200]
    assert gateway.upstream()["awaiting_reply"] == 0
    gateway.reload()
    assert {gateway.get(*kind).outcome for kind in [("/", UPGRADE), *kinds]} == {"503 overloaded"}
    assert gateway.get().outcome == "200"
    first.close()
    eventually(lambda: gateway.connect().get(headers=UPGRADE).status == 101)
