"""Crashes and a full disk. Afterwards every answer that a caller got is checked against the ledger."""

import asyncio
import contextlib
import itertools
import json
import os
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from durable_rig import ASYNC, Caller, Gateway, Ledger, Message, Store, harness, new_store, require, until

ROUTES: list[dict[str, object]] = [
    {"path": "/writes", "idempotency": {"shared": True}},
    {"path": "/jobs", "jobs": {}},
    {"path": "/deduplicated", "jobs": {"attempts": 100}, "upstream_deduplicates": True}]
KINDS = ("write", "job", "keyed job", "deduplicated job")
CALLERS = 8


@dataclass
class Request:
    kind: str
    body: str
    answers: list[Message] = field(default_factory=list)

    async def send(self, caller: Caller) -> str:
        path = {"write": "/writes", "deduplicated job": "/deduplicated"}.get(self.kind, "/jobs")
        fields = "" if self.kind == "write" else ASYNC
        fields += "" if self.kind == "job" else f"Idempotency-Key: {self.body}\r\n"
        self.answers.append(await caller.call(f"POST {path}", fields, self.body))
        return self.answers[-1].outcome


class Traffic:
    """Callers that repeat a keyed request, at any gateway, when they have had no clear answer."""

    def __init__(self, gateways: list[Gateway], ledger: Ledger) -> None:
        self.gateways, self.ledger = gateways, ledger
        self.requests: list[Request] = []
        self.outcomes: Counter[str] = Counter()
        self._running = True

    async def _call(self, number: int) -> None:
        callers = [Caller(gateway.address) for gateway in self.gateways]
        for turn in itertools.takewhile(lambda _: self._running, range(number, 1_000_000)):
            request = Request(KINDS[turn % len(KINDS)], f"{number}-{turn}")
            self.requests.append(request)
            for repeat in range(1 if request.kind == "job" else 4):
                caller = callers[(turn + repeat) % len(callers)]
                await until(caller.connect, "a gateway to return")
                outcome = await request.send(caller)
                self.outcomes[outcome] += 1
                await asyncio.sleep(0.01)
                if outcome in ("200", "202"):
                    break
        for caller in callers:
            caller.close()

    @contextlib.asynccontextmanager
    async def flowing(self) -> AsyncIterator[None]:
        callers = asyncio.gather(*map(self._call, range(CALLERS)))
        try:
            yield
        finally:
            self._running = False
            await callers

    async def more(self, outcome: str, count: int) -> None:
        goal = self.outcomes[outcome] + count
        await until(lambda: asyncio.sleep(0, self.outcomes[outcome] >= goal), f"more of `{outcome}`")

    async def _judge(self, request: Request, caller: Caller) -> str:
        async def settled() -> bool:
            return await request.send(caller) not in ("409 key_in_progress", "503 store_unavailable")

        if request.kind != "job":
            await until(settled, f"a clear answer to {request.body}")
        end = request.answers[-1].outcome
        urls = {answer.field("Location") for answer in request.answers if answer.outcome == "202"}
        require(len(urls) <= 1, f"{request} became two jobs")

        async def ended() -> bool:
            nonlocal end
            answer = await caller.call(f"GET {min(urls)}")
            require(answer.outcome == "200", f"{request} was accepted and is lost: {answer}")
            end = json.loads(answer.body)["state"]
            return end not in ("queued", "running")

        if urls:
            await until(ended, f"job {request.body} to end")
        self._check(request, end)
        return f"{request.kind}: {end}"

    def _check(self, request: Request, end: str) -> None:
        keys = [key for _, key in self.ledger.entries[request.body]]
        story = f"{request} ended as {end}, and was executed with the keys {keys}"
        allowed = {"write": ("200", "409 outcome_unknown"), "keyed job": ("succeeded", "unknown"),
                   "deduplicated job": ("succeeded",),
                   "job": ("succeeded", "unknown", "no answer", "502 outcome_unknown", "504 outcome_unknown",
                           "503 store_unavailable")}
        require(end in allowed[request.kind], story)
        require(len(set(keys) if request.kind == "deduplicated job" else keys) <= 1, story)
        require(keys or end not in ("200", "succeeded"), story)
        require(not keys or not end.startswith("503"), story)
        require(all(each.body == request.body for each in request.answers if each.outcome == "200"), story)

    async def audit(self, store: Store) -> None:
        gateway = self.gateways[0]
        for each in self.gateways:
            await until(each.drained, "the backlog to drain")

        async def judge_share(number: int) -> list[str]:
            with contextlib.closing(Caller(gateway.address)) as caller:
                return [await self._judge(request, caller) for request in self.requests[number::CALLERS]]

        ends = Counter(itertools.chain(*await asyncio.gather(*map(judge_share, range(CALLERS)))))
        states = harness.sql(store.location, "SELECT state FROM stopbank_jobs").split()
        unknown = states.count("unknown")

        async def counted() -> bool:
            return await gateway.metric("jobs_unknown") == unknown and await gateway.metric("jobs_bytes") == 0

        await until(counted, "the tallies to match the table of jobs", 10)
        print(f"  {len(self.requests)} requests: no accepted job lost, no write executed twice")
        for end, count in sorted(ends.items()):
            print(f"  {count:7} {end}")


@contextlib.asynccontextmanager
async def under_load(store: Store, gateways: int) -> AsyncIterator[Traffic]:
    async with contextlib.AsyncExitStack() as stack:
        ledger = await stack.enter_async_context(Ledger(latency=0.003).serving())
        traffic = Traffic([await stack.enter_async_context(Gateway(store, ledger.address, ROUTES))
                           for _ in range(gateways)], ledger)
        async with traffic.flowing():
            await traffic.more("202", 20)
            yield traffic
            await traffic.more("202", 20)
        await traffic.audit(store)


async def kills(kind: str, kills: int, gateways: int, restarts: int, seed: int) -> None:
    """kill -9 at random moments under load, with crashes of PostgreSQL among them"""
    chance = random.Random(seed)
    with new_store(kind) as store:
        crashes = chance.sample(range(kills), min(restarts, kills)) if store.server else []
        async with under_load(store, gateways) as traffic:
            for number in range(kills):
                await traffic.more("202", 1)
                await asyncio.sleep(chance.uniform(0, 0.1))
                if number in crashes:
                    await asyncio.to_thread(store.server.crash)
                    await asyncio.to_thread(store.server.start)
                    await traffic.more("202", 20)
                victim = chance.choice(traffic.gateways)
                victim.kill()
                await victim.start()


async def full_disk(kind: str) -> None:
    """the store's disk fills under load, and later has room again; needs root, to mount a small one"""
    with tempfile.TemporaryDirectory() as disk, contextlib.ExitStack() as stack:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", disk], check=True)
        stack.callback(lambda: subprocess.run(["umount", disk], check=True))
        store = stack.enter_context(new_store(kind, within=disk))
        async with under_load(store, 1) as traffic:
            with open(f"{disk}/filler", "wb", buffering=0) as filler, contextlib.suppress(OSError):
                while filler.write(bytes(1 << 20)):
                    pass
            await traffic.more("503 store_unavailable", 100)
            os.remove(f"{disk}/filler")
            # With no room for its log PostgreSQL stops, and needs its operator.
            if store.server:
                await asyncio.to_thread(store.server.crash)
                await asyncio.to_thread(store.server.start)
