"""The upstreams' handler. It follows each call's script, and keeps the ledger of writes."""

import time

from harness import PATIENCE
from harness.http2 import Stream

from .calls import Call
from .legs import Http1Leg, Http2Leg, Part, Struck

# Beyond any caller's patience, so that the gateway must end the wait itself.
HANG = 2 * PATIENCE
BURST_SERVICE_TIME = 0.03


def handle(books, exchange):
    exchange.upstream.requests.clear()
    wire, call = exchange.wire, Call.of(exchange.request)
    is_stream = isinstance(wire, Stream)
    if call.method == "POST":
        books.count(books.executed, call.id)
        books.require(books.executed[call.id] == 1, f"a write ran twice: {call}")
    leg = Http2Leg(wire.peer, wire) if is_stream else Http1Leg(wire)
    try:
        (converse if call.kind == "websocket" else answer)(Part(books, call, "upstream", leg), exchange)
    except Struck as struck:
        if struck.mishap == "hang":
            books.over.wait(HANG)
        raise
    finally:
        if is_stream:
            wire.peer.streams.pop(wire.id)


def answer(part, exchange):
    call, early = part.call, part.mishap("reading") == "error"
    if early:
        part.books.note(call.fault)
    else:
        part.await_head()
        assert part.read(exchange.request, call.request), f"a cut request was passed off as whole: {call}"
    if call.kind == "burst":
        time.sleep(BURST_SERVICE_TIME)
        exchange.upstream.release(exchange)
    is_grpc = call.kind == "grpc"
    part.write(503 if "error" in call.fault else 200,
               call.fields | {"Content-Type": "application/grpc" if is_grpc else "application/octet-stream"},
               call.reply, {"grpc-status": 0} | call.fields if is_grpc else None)
    if early:
        raise Struck("error")


def converse(part, exchange):
    call = part.call
    part.write(101, call.fields | {"Connection": "Upgrade", "Upgrade": "websocket"}, call.reply)
    part.await_head()
    part.read(exchange.request, call.request, len(call.request))
    part.leg.wire.read_to_end()
    part.leg.close()
