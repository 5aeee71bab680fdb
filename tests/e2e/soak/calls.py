"""What callers ask for. A call carries its own script, so any party can tell what every byte should be."""

import hashlib
import json
import struct
from typing import NamedTuple

KINDS = {"read": 30, "write": 15, "cached": 15, "keyed": 12, "job": 8, "grpc": 12, "websocket": 8}  # weights
FAULTY_SHARE = 0.12
MISHAPS = ["reset", "close", "hang", "stall", "slow"]
FAULTS = [(side, doing, mishap) for side in ("caller", "upstream") for doing in ("reading", "writing")
          for mishap in MISHAPS + ["error"] * (side == "upstream")]
OWNERS = ["ann", "bob", "cy", "di"]
UPSTREAMS = ["http1", "http2", "tls"]


class Call(NamedTuple):
    id: str
    kind: str
    target: str
    owner: str = OWNERS[0]
    key: str = ""
    request_size: int = 0
    reply_size: int = 100
    sized: bool = True  # its bodies have a Content-Length
    fault: tuple = ()  # one of FAULTS
    fault_at: float = 0  # how far into the body; below 0 is in the head

    @classmethod
    def of(cls, message):
        call = cls(*json.loads(message["X-Script"]))
        return call._replace(fault=tuple(call.fault))

    @property
    def fields(self):
        return {"X-Script": json.dumps(self)}

    @property
    def method(self):
        return "GET" if self.kind in ("read", "cached", "websocket", "burst") else "POST"

    @property
    def request(self):
        has_body = self.method == "POST" or self.kind == "websocket"
        return content(f"request {self.id}", self.request_size) if has_body else b""

    @property
    def reply(self):
        return content(f"reply {self.id}", self.reply_size)


def content(name, size):
    """Bytes that no other name has, framed as one gRPC message."""
    return struct.pack(">BI", 0, size) + hashlib.shake_128(name.encode()).digest(size)


def draw_size(random, large_share):
    """Around each size at which the gateway changes its way: 64 KiB read first, and 1 MiB kept."""
    if random.random() < large_share:
        return int(2 ** random.uniform(15, 21.5))
    return int(2 ** random.uniform(3, 13))


def draw(random, name, kind, faulty):
    fault = random.choice(FAULTS) if faulty else ()
    if faulty and kind == "cached" and random.random() < 0.5:
        fault = ("upstream", "writing", "error")
    upstream = {"grpc": "http2", "websocket": "http1"}.get(kind) or random.choice(UPSTREAMS)
    # A reader's fault is felt only once the buffers on the way are full.
    large_share = 0.4 if "reading" in fault else 0.02
    return Call(
        id=name, kind=kind, owner=random.choice(OWNERS),
        target=f"/{kind}/{upstream}" + (f"/{random.randrange(2)}" if kind == "cached" else ""),
        key=name if kind == "keyed" or (kind == "job" and random.random() < 0.5) else "",
        request_size=draw_size(random, large_share), reply_size=draw_size(random, large_share),
        sized=kind == "websocket" or (kind != "grpc" and random.random() < 0.6),
        fault=fault, fault_at=round(min(random.uniform(-0.5, 1.1), 1), 4))
