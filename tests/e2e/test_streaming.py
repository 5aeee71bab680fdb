"""Bodies flow as they come, at the pace of the slower side."""

import contextlib
import json
import random
import time

import pytest

from harness import MOST_IN_TRANSIT, Closed, Gate, chunk, eventually, in_background

BLOCK = random.Random(1).randbytes(1 << 20)
BLOCKS = 2 * MOST_IN_TRANSIT // len(BLOCK)


def wait_until_stalled(progress):
    def still():
        before = len(progress)
        time.sleep(0.3)
        return before and len(progress) == before
    eventually(still)


def send_blocks(wire, progress):
    for _ in range(BLOCKS):
        wire.send(BLOCK)
        progress.append(1)


def test_each_event_is_forwarded_on_arrival_long_after_the_deadline(upstream, serve):
    event = Gate(lambda exchange: exchange.send(chunk("data: x\n\n")))

    def handle(exchange):
        exchange.begin_chunks(headers={"Content-Type": "text/event-stream"})
        event(exchange)
        event(exchange)
    client = serve(upstream(handle), route={"deadline": "1s"}).begin()
    assert client.read_head().status == 200
    time.sleep(1.2)
    for _ in range(2):
        event.let()
        assert client.read_chunk() == b"data: x\n\n"


def test_a_download_that_makes_progress_outlives_the_deadline(upstream, serve):
    def handle(exchange):
        exchange.send("HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\n")
        for _ in range(20):
            time.sleep(0.1)
            exchange.send("x")
    assert serve(upstream(handle), route={"deadline": "1s", "idle_timeout": "1s"}).get().text == "x" * 20


@pytest.mark.parametrize("piece", [1, 100_000], ids=["read whole", "streamed"])
def test_an_upload_that_makes_progress_outlives_the_deadline(upstream, serve, piece):
    service = upstream()
    gateway = serve(service, route={"deadline": "1s", "idle_timeout": "1s"})
    client = gateway.begin("POST", headers={"Content-Length": 20 * piece})
    for _ in range(20):
        time.sleep(0.1)
        client.send(b"x" * piece)
    assert client.response().outcome == "200"
    assert len(service.last.body) == 20 * piece


def test_a_slow_reader_holds_back_the_upstream(upstream, serve):
    sent = []

    def handle(exchange):
        exchange.send(f"HTTP/1.1 200 OK\r\nContent-Length: {BLOCKS * len(BLOCK)}\r\n\r\n")
        send_blocks(exchange, sent)
    client = serve(upstream(handle)).begin()
    wait_until_stalled(sent)
    assert len(sent) < BLOCKS / 2
    client.read_head()
    assert all(client.read(len(BLOCK)) == BLOCK for _ in range(BLOCKS))


def test_a_slow_upstream_holds_back_the_uploader(upstream, serve):
    gate = Gate(lambda exchange: exchange.reply(
        body=str(all(exchange.wire.read(len(BLOCK)) == BLOCK for _ in range(BLOCKS)))))
    gateway = serve(upstream(gate, read_bodies=False), route={"deadline": "60s"})
    client, sent = gateway.begin("PUT", headers={"Content-Length": BLOCKS * len(BLOCK)}), []
    upload = in_background(lambda: send_blocks(client, sent))
    wait_until_stalled(sent)
    assert len(sent) < BLOCKS / 2
    gate.open()
    upload.result()
    assert client.response().text == "True"


def test_a_reply_may_stream_while_the_request_still_does(upstream, serve):
    def echo(exchange):
        exchange.begin_chunks()
        for _ in range(32):
            exchange.send(chunk(exchange.wire.read(len(BLOCK))))
        exchange.send(chunk(""))
    client = serve(upstream(echo, read_bodies=False)).connect()
    upload = in_background(lambda: client.begin("POST", body=BLOCK * 32))
    assert client.response().body == BLOCK * 32
    upload.result()


def upload_blindly(gateway, target):
    """As simple clients do: sends all of a body before it looks for a reply."""
    client = gateway.connect()
    with contextlib.suppress(ConnectionError):
        client.begin("POST", target, body=BLOCK * 30)
    return client.response()


def test_an_upstreams_early_refusal_reaches_the_uploader(upstream, serve):
    def handle(exchange):
        exchange.reply(413, "too much", {"Connection": "close"})
        exchange.close()
    gateway = serve(upstream(handle, read_bodies=False))
    for _ in range(5):
        response = upload_blindly(gateway, "/")
        assert (response.outcome, response.text) == ("413", "too much")


def test_the_gateways_early_refusal_reaches_the_uploader(upstream, serve):
    gateway = serve(upstream(), routes=[{"path": "/small", "max_body": "1MiB"}])
    assert upload_blindly(gateway, "/small").outcome == "413 body_too_large"
    assert upload_blindly(gateway, "/unknown").outcome == "404 no_route"


def test_a_connection_with_an_unfinished_upload_is_not_reused(upstream, serve):
    service = upstream(lambda exchange: exchange.reply(403) or exchange.wire.read_to_end(), read_bodies=False)
    gateway = serve(service, workers=1)
    client = gateway.begin("POST", headers={"Content-Length": 2 * len(BLOCK)}, body=BLOCK)
    assert client.response().status == 403
    client.close()
    assert gateway.get().status == 403
    assert service.last.connection == 2


def test_a_stalled_download_is_cut_off(upstream, serve):
    service = upstream(lambda exchange: exchange.begin_chunks())
    with pytest.raises(Closed):
        serve(service, route={"idle_timeout": "300ms"}).get()
    eventually(lambda: not service.open_connections)


def test_a_caller_that_stops_reading_loses_its_slot(upstream, serve):
    def endless(exchange):
        exchange.begin_chunks()
        for _ in range(BLOCKS):
            exchange.send(chunk(BLOCK))
    service = upstream(endless)
    gateway = serve(service, route={"idle_timeout": "300ms"})
    gateway.begin()
    service.wait_for(1)
    eventually(lambda: not service.open_connections and gateway.upstream()["slots"] == 0)


@pytest.mark.parametrize("sent", [1, 1_000_000], ids=["read whole", "streamed"])
def test_a_stalled_upload_gets_408(upstream, serve, sent):
    service = upstream()
    gateway = serve(service, route={"idle_timeout": "300ms"})
    client = gateway.begin("POST", headers={"Content-Length": 2 * sent}, body=b"x" * sent)
    assert client.response().outcome == "408 request_timeout"
    assert service.requests == []


def test_a_caller_that_leaves_a_stream_frees_the_upstream(upstream, serve):
    def ticks(exchange):
        exchange.begin_chunks()
        for _ in range(1000):
            exchange.send(chunk("tick"))
            time.sleep(0.05)
    service = upstream(ticks)
    client = serve(service).begin()
    client.read_head()
    client.close()
    eventually(lambda: not service.open_connections)


def test_large_bodies_that_share_a_worker_stay_whole_and_apart(upstream, serve, tmp_path):
    """They pass through the worker's one pipe, while others stall, or leave in the middle."""
    service = upstream(lambda exchange: exchange.reply(body=exchange.request.body[::-1]))
    log = tmp_path / "access.log"
    gateway = serve(service, workers=1, access_log=str(log), route={"deadline": "60s"})

    def converse(seed):
        noise, client, sizes = random.Random(seed), gateway.connect(), []
        for _ in range(3):
            body = noise.randbytes(noise.randrange(1 << 20, 8 << 20))
            client.begin("POST", "/whole", body=body)
            time.sleep(noise.choice([0, 0.1]))
            assert client.response().body == body[::-1]
            sizes.append(len(body))
        client.begin("POST", "/left", body=body)
        client.read_head()
        client.read(len(body) // 2)
        client.reset()
        return sizes
    conversations = [in_background(lambda seed=seed: converse(seed)) for seed in range(4)]
    sizes = sorted(size for conversation in conversations for size in conversation.result())

    def logged():
        lines = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
        return sorted(line["bytes"] for line in lines if line["path"] == "/whole")
    eventually(lambda: logged() == sizes)


def test_a_large_reply_that_is_kept_for_the_fallback_is_kept_whole(upstream, serve):
    service = upstream(lambda exchange: exchange.reply(body=BLOCK * 4))
    cache = {"max_age": "1m", "shared": True, "max_reply_bytes": "8MiB"}
    gateway = serve(service, route={"fallback": {"cache": cache}})
    assert gateway.get().body == BLOCK * 4
    eventually(lambda: gateway.route()["requests"] == 1)
    service.stop()
    response = gateway.get()
    assert (response.outcome, response.body == BLOCK * 4) == ("200 cache", True)


def test_a_large_reply_that_ends_early_is_cut_off(upstream, serve):
    def handle(exchange):
        exchange.send(f"HTTP/1.1 200 OK\r\nContent-Length: {8 * len(BLOCK)}\r\n\r\n".encode() + BLOCK * 4)
        exchange.close()
    with pytest.raises(Closed):
        serve(upstream(handle)).get()
