"""Callers. Each makes one connection after another, and judges everything that it is sent."""

import contextlib
import itertools
import socket
import time
from collections import deque
from random import Random

from harness import Client
from harness.http2 import Http2Client

from .calls import FAULTY_SHARE, KINDS, OWNERS, Call, draw
from .legs import Http1Leg, Http2Leg, Part, Struck

TRANSPORTS = ["HTTP/1.1", "HTTP/1.1 over TLS", "HTTP/2", "HTTP/2 over TLS"]
KIND_FIELDS = {
    "job": {"Prefer": "respond-async"},
    "grpc": {"Content-Type": "application/grpc", "TE": "trailers", "grpc-timeout": "3S"},
    "websocket": {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
                  "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="},
}
SUCCESSES = ("101", "200", "202")
THINKING = 0.06  # seconds between batches, on average


class Connection:
    def __init__(self, site, transport):
        self.books, self.transport, self.is_http2 = site.books, transport, "HTTP/2" in transport
        secure = "TLS" in transport
        tls = {"tls": site.trust["h2" if self.is_http2 else "http/1.1"]} if secure else {}
        self.client = (Http2Client if self.is_http2 else Client)(site.gateway.addresses[secure], **tls)
        self.client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        self.usable = True  # for another request
        self.hung = False  # the caller has stopped reading, and leaves it to the gateway to close

    def exchange(self, calls):
        """Sends them all, pipelined or as streams, before it reads any answer. Returns their outcomes."""
        parts = [Part(self.books, call, "caller", (Http2Leg if self.is_http2 else Http1Leg)(self.client))
                 for call in calls]
        unsent = [self._send(part) for part in parts]
        all_sent = self.usable
        self.usable = self.is_http2 or "left" not in unsent
        outcomes = [outcome or self._receive(part) for part, outcome in zip(parts, unsent)]
        self.usable &= all_sent and not (self.is_http2 and self.client.closed)
        self.books.count(self.books.outcomes, *outcomes)
        return outcomes

    def end(self):
        if self.is_http2:
            self.books.require("Protocol" not in (self.client.closed or ""), self.client.closed)
        elif self.usable and self.client.readable(0.005):
            with contextlib.suppress(OSError):
                self.books.require(not (extra := self.client.read_to_end()), f"a spare answer: {extra[:300]}")
        if not self.hung:
            self.client.close()

    def _send(self, part):
        """Returns an outcome if no answer is to be read."""
        call = part.call
        if not self.usable:
            return "not sent"
        fields = call.fields | KIND_FIELDS.get(call.kind, {}) | {
            "Host": None if self.is_http2 else "soak", "X-Owner": call.owner,
            "Idempotency-Key": call.key or None}
        if self.is_http2:
            fields[":authority"] = "soak"
        try:
            part.write((call.method, call.target), fields, b"" if call.kind == "websocket" else call.request)
        except Struck as struck:
            self.usable = self.is_http2 and struck.mishap != "close"
            return None if struck.mishap == "hang" else "left"
        except TimeoutError:
            self.books.require(False, f"neither read nor refused, over {self.transport}: {call}")
        except OSError:  # an early answer may say why
            self.usable = self.is_http2
            return "not sent" if self.is_http2 and not part.leg.stream else None
        return None

    def _receive(self, part):
        if not self.usable:
            return "closed"
        began = time.monotonic()
        try:
            part.await_head()
            head = part.leg.read_head()
            self.books.longest = max(self.books.longest, time.monotonic() - began)
            self.usable = head["Connection"] != "close" and head.status != 101
            return self._judge(part, head)
        except Struck as struck:
            self.hung |= struck.mishap == "hang"
            self.usable = self.is_http2 and struck.mishap != "close"
            return "left"
        except TimeoutError:
            self.books.require(False, f"no answer and no close, over {self.transport}: {part.call}")
            self.usable = False
        except OSError:
            self.usable = self.is_http2
        return "closed"

    def _judge(self, part, head):
        call = part.call
        if head["Stopbank-Refusal"] or head.status == 202:
            head.body = b"".join(part.leg.pieces(head))
            if head.status == 202:
                assert call.kind == "job" and head.json["url"] == head["Location"], f"{head} answers {call}"
                self.books.jobs.append((call, head["Location"]))
            elif call.kind != "grpc":
                assert head.json["reason"] == head["Stopbank-Refusal"], head
            assert head["Stopbank-Refusal"] != "bad_request", f"{head} answers the well-formed {call}"
            return head.outcome

        answered = Call.of(head)
        mix_up = f"{call} got the answer to {answered}"
        if head["Stopbank-Fallback"]:
            assert answered.owner == call.owner and answered.target == call.target, mix_up
            self.books.note("cached answer")
        else:
            assert answered.id == call.id, mix_up
        if head["Idempotent-Replayed"]:
            self.books.note("replay")
        is_tunnel = head.status == 101
        whole = part.read(head, answered.reply, len(answered.reply) if is_tunnel else 0)
        if is_tunnel:
            part.leg.send(call.request)
        if call.kind == "grpc" and head.status == 200:
            trailers = dict(head.trailers)
            if trailers["grpc-status"] != "0":
                return "closed"
            assert trailers["x-script"] == head["X-Script"], f"{trailers} end {call}"
        assert whole, f"a cut reply was passed off as whole: {call}"
        return head.outcome


class Caller:
    def __init__(self, site, name):
        self.site, self.books, self.name = site, site.books, name
        self.random, self.numbers = Random(f"{site.seed} {name}"), itertools.count()
        self.to_repeat = deque(maxlen=4)
        self.hung = deque(maxlen=4)

    def call_until(self, stop):
        while not stop.is_set():
            connection = Connection(self.site, self.random.choice(TRANSPORTS))
            for _ in range(self.random.choice([1, 10, 40])):
                self._exchange(connection, self._draw_batch(connection))
                thinking = self.random.uniform(0, 2 * THINKING)
                if not connection.usable or connection.hung or stop.wait(thinking):
                    break
            connection.end()
            if connection.hung:
                if len(self.hung) == self.hung.maxlen:
                    self.hung[0].close()
                self.hung.append(connection.client)

    def _exchange(self, connection, calls):
        outcomes = connection.exchange(calls)
        for call, outcome in zip(calls, outcomes):
            if call.key and (outcome not in SUCCESSES or self.random.random() < 0.3):
                self.to_repeat.append(call)
        if any(call.fault for call in calls):
            return
        for call, outcome in zip(calls, outcomes):
            used = [call.kind, connection.transport, f"{call.target.split('/')[2]} upstream"]
            used += ["pipelining"] * (len(calls) > 1 and not connection.is_http2)
            self.books.count(self.books.sound, "all", *used)
            if outcome in SUCCESSES:
                self.books.count(self.books.served, "all", *used)

    def _draw_batch(self, connection):
        calls = [self._draw(connection) for _ in range(self.random.choice([1, 1, 2, 4]))]
        if connection.is_http2:
            return calls
        # Nothing can follow a tunnel, and a caller that writes much while it reads nothing blocks itself.
        return calls[:1] + [call for call in calls[1:] if "websocket" not in (call.kind, calls[0].kind)
                            and call.request_size < 10_000]

    def _draw(self, connection):
        random, name = self.random, f"{self.name}-{next(self.numbers)}"
        if self.to_repeat and random.random() < 0.15:
            earlier = self.to_repeat.popleft()
            if random.random() < 0.8:
                return earlier._replace(fault=() if "caller" in earlier.fault else earlier.fault)
            # Another owner's request, which happens to have the same key.
            return earlier._replace(id=name, owner=OWNERS[OWNERS.index(earlier.owner) - 1], fault=())
        impossible = "websocket" if connection.is_http2 else "grpc"
        [kind] = random.choices(list(KINDS), (KINDS | {impossible: 0}).values())
        return draw(random, name, kind, random.random() < FAULTY_SHARE)


def follow_jobs(site, more_may_come):
    """Follows each accepted job to its end. The upstreams' ledger must agree with how it ended."""
    books = site.books
    while more_may_come() or books.jobs:
        time.sleep(0.2)
        with Client(site.gateway.address) as client, contextlib.suppress(ConnectionError):
            while books.jobs and has_ended(books, client, *books.jobs[0]):
                books.jobs.popleft()


def has_ended(books, client, call, url):
    owner = {"X-Owner": call.owner}
    page = client.get(url, owner)
    if page.outcome == "503 store_unavailable":
        return False
    assert page.status == 200, f"an accepted job is lost: {call} {page}"
    job = page.json
    if job["state"] in ("queued", "running"):
        return False
    assert job["state"] == "unknown" or books.executed[call.id], f"an accepted job never ran: {call} {job}"
    if "result" in job:
        result = client.get(job["result"]["url"], owner)
        if result.outcome == "503 store_unavailable":
            return False
        assert Call.of(result).id == call.id and result.body == call.reply, f"{call} gave {result}"
    books.note(f"job {job['state']}")
    return True
