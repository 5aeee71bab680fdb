"""One party's side of one call, over either HTTP version. Callers and upstreams misbehave alike."""

import time

from harness.wire import chunk, head

PIECE = 1 << 16
# Longer than the gateway's deadline and idle timeout, which are a second each.
STALL = 1.4
SLOW_BODY = 0.4  # seconds for all of it


class Struck(ConnectionError):
    """This party's own fault has ended its part."""

    def __init__(self, mishap):
        self.mishap = mishap


class Http1Leg:
    def __init__(self, wire):
        self.wire, self.reset, self.close, self._chunked = wire, wire.reset, wire.close, False

    def begin(self, start, fields, chunked, midway):
        """`start` is a status, or a method and a target."""
        line = f"HTTP/1.1 {start} Soak" if isinstance(start, int) else "{} {} HTTP/1.1".format(*start)
        self._chunked = chunked
        text = head(line, fields | {"Transfer-Encoding": "chunked" if chunked else None})
        if midway:
            self.wire.send(text[:40])
            midway()
        self.wire.send(text[40:] if midway else text)

    def send(self, data):
        self.wire.send(chunk(data) if self._chunked else data)

    def end(self, trailers):
        if self._chunked:
            self.wire.send(head("0", trailers))

    def read_head(self):
        return self.wire.read_head()

    def pieces(self, message, tunnelled=0):
        if message["Transfer-Encoding"]:
            yield from iter(self.wire.read_chunk, b"")
            message.trailers = self.wire._read_fields()
            return
        for left in range(tunnelled or int(message["Content-Length"] or 0), 0, -PIECE):
            try:
                yield self.wire.read(min(left, PIECE))
            except ConnectionError:
                yield self.wire.read_to_end()
                raise


class Http2Leg:
    """An upstream's has a stream from the start, and a caller's opens one."""

    def __init__(self, peer, stream=None):
        self.peer, self.stream, self.close = peer, stream, peer.close

    def begin(self, start, fields, chunked, midway):
        if not self.stream:
            self.stream = self.peer.open(*start, fields)
        if midway:
            midway()
        if isinstance(start, int):
            self.stream.send_head({":status": start} | fields)

    def send(self, data):
        self.stream.send(data)

    def end(self, trailers):
        self.stream.end(trailers)

    def reset(self):
        self.stream.reset()

    def read_head(self):
        return self.stream.read_head()

    def pieces(self, message, tunnelled=0):
        yield from iter(self.stream.read_chunk, b"")
        message.trailers = self.stream.trailers


class Part:
    """Writes and reads over a leg, and commits the call's fault if that is this side's."""

    def __init__(self, books, call, side, leg):
        self.books, self.call, self.side, self.leg = books, call, side, leg

    def mishap(self, doing):
        return self.call.fault[2] if self.call.fault[:2] == (self.side, doing) else None

    def write(self, start, fields, body, trailers=None):
        call, mishap = self.call, self.mishap("writing")
        framed = body and call.kind != "websocket"
        in_head = mishap and (call.fault_at < 0 or not body)
        self.leg.begin(start, fields | {"Content-Length": len(body) if framed and call.sized else None},
                       framed and not call.sized, self._strike if in_head else None)
        cut = int(call.fault_at * len(body)) if mishap and not in_head else len(body)
        step = len(body) // 8 + 1 if mishap == "slow" else PIECE * 4
        self._send(body[:cut], step, mishap)
        if mishap and not in_head:
            self._strike()
        self._send(body[cut:], step, mishap)
        self.leg.end(trailers or {})

    def await_head(self):
        if self.mishap("reading") and self.call.fault_at < 0:
            time.sleep(-self.call.fault_at / 100)
            self._strike()

    def read(self, message, expected, tunnelled=0):
        """Checks each byte as it comes, and says whether all came."""
        mishap, taken = self.mishap("reading"), 0
        due = mishap and self.call.fault_at >= 0
        for piece in self.leg.pieces(message, tunnelled):
            assert piece == expected[taken:taken + len(piece)], \
                f"the {self.side} got bytes that are not its own, from byte {taken} of {self.call}"
            taken += len(piece)
            self.books.bytes += len(piece)
            if due and taken >= self.call.fault_at * len(expected):
                due = False
                self._strike()
            if mishap == "slow":
                time.sleep(SLOW_BODY * len(piece) / len(expected))
        return taken == len(expected)

    def _send(self, data, step, mishap):
        for start in range(0, len(data), step):
            self.leg.send(data[start:start + step])
            if mishap == "slow":
                time.sleep(SLOW_BODY / 8)

    def _strike(self):
        self.books.note(self.call.fault)
        mishap = self.call.fault[2]
        if mishap == "stall":
            time.sleep(STALL)
        elif mishap in ("reset", "close"):
            getattr(self.leg, mishap)()
            raise Struck(mishap)
        elif mishap == "hang":
            raise Struck(mishap)
