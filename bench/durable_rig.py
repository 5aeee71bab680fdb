"""The parts of bench/durable: a store, gateways, a caller, and a service that keeps a ledger."""

import asyncio
import contextlib
import importlib
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/e2e"))
harness: Any = importlib.import_module("harness")

ASYNC = "Prefer: respond-async\r\n"


class Broken(Exception):
    """A promise was not kept, or a target was missed."""


def require(holds: object, promise: str) -> None:
    if not holds:
        raise Broken(promise)


async def until(condition: Callable[[], Awaitable[object]], what: str, seconds: float = 60) -> None:
    give_up = time.monotonic() + seconds
    while not await condition():
        require(time.monotonic() < give_up, f"waited {seconds} s for {what}")
        await asyncio.sleep(0.02)


@dataclass
class Store:
    folder: Path
    location: str
    server: Any = None  # PostgreSQL's


@contextlib.contextmanager
def new_store(kind: str, within: str | None = None, prefix: Sequence[str] = ()) -> Iterator[Store]:
    with tempfile.TemporaryDirectory() as folder:
        if kind == "sqlite":
            yield Store(Path(folder), f"{within or folder}/stopbank.db")
            return
        server = harness.Postgres(within, prefix)
        try:
            yield Store(Path(folder), server.new_store(), server)
        finally:
            server.dispose()


@dataclass
class Message:
    head: str
    body: str

    @classmethod
    async def read(cls, reader: asyncio.StreamReader) -> "Message":
        message = cls((await reader.readuntil(b"\r\n\r\n")).decode(), "")
        message.body = (await reader.readexactly(int(message.field("Content-Length") or 0))).decode()
        return message

    def field(self, name: str) -> str:
        return self.head.partition(f"\r\n{name}: ")[2].partition("\r")[0]

    @property
    def outcome(self) -> str:
        return f"{self.head[9:12]} {self.field('Stopbank-Refusal')}".strip() or "no answer"


class Caller:
    """One connection, made again when it breaks."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def connect(self) -> bool:
        with contextlib.suppress(OSError):
            self._streams = self._streams or await asyncio.open_connection(*self._address.split(":"))
        return self._streams is not None

    async def call(self, line: str, fields: str = "", body: str = "") -> Message:
        with contextlib.suppress(OSError, EOFError):
            if await self.connect() and self._streams:
                self._streams[1].write(f"{line} HTTP/1.1\r\nHost: localhost\r\n{fields}"
                                       f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
                return await Message.read(self._streams[0])
        self.close()
        return Message("", "")

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None


class Ledger:
    """Notes every request as it arrives, by its body. It finishes `rate` a second, and queues the rest."""

    def __init__(self, latency: float, rate: float = 1e6) -> None:
        self.entries: dict[str, list[tuple[float, str]]] = defaultdict(list)  # the time, and the key
        self.address = ""
        self._latency, self._rate, self._free_at = latency, rate, 0.0

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            while True:
                request, now = await Message.read(reader), time.monotonic()
                self.entries[request.body].append((now, request.field("Idempotency-Key")))
                self._free_at = max(self._free_at, now) + 1 / self._rate
                await asyncio.sleep(self._free_at - now + self._latency)
                body = request.body.encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator["Ledger"]:
        async with await asyncio.start_server(self._serve, "127.0.0.1", backlog=1024) as server:
            self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield self


class Gateway:
    """Keeps its ports from one start to the next."""

    def __init__(self, store: Store, upstream: str, routes: list[dict[str, Any]],
                 prefix: Sequence[str] = ()) -> None:
        (front, self.address), (back, self.admin) = harness.reserve_port(), harness.reserve_port()
        self._ports, self._prefix = (front, back), prefix
        self._file = store.folder / f"{self.address}.json"
        self._file.write_text(json.dumps({
            "listen": self.address, "admin": self.admin, "store": store.location, "workers": 2,
            "upstreams": {"service": {"endpoints": [upstream]}},
            "routes": [{"upstream": "service"} | route for route in routes]}))

    async def __aenter__(self) -> "Gateway":
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.kill()
        for port in self._ports:
            port.close()

    async def start(self) -> None:
        with open(self._file.with_suffix(".log"), "ab") as log:
            self.process = subprocess.Popen([*self._prefix, harness.BINARY, "run", self._file], stderr=log)

        async def ready() -> bool:
            self._require_alive()
            return (await self.page("/readyz")).outcome == "200"

        await until(ready, "the gateway to start")

    def _require_alive(self) -> None:
        if self.process.poll() is not None:
            raise Broken("the gateway ended by itself:\n" + self._file.with_suffix(".log").read_text())

    def kill(self) -> None:
        self._require_alive()
        self.process.kill()
        self.process.wait()

    async def page(self, path: str) -> Message:
        with contextlib.closing(Caller(self.admin)) as caller:
            return await caller.call(f"GET {path}")

    async def metric(self, name: str) -> float:
        text = (await self.page("/metrics")).body
        return sum(map(float, re.findall(rf"^stopbank_{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))

    async def drained(self) -> bool:
        return await self.metric("store_up") == 1 and await self.metric("jobs_depth") == 0
