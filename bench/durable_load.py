"""Backlogs, and the speed of the store."""

import asyncio
import contextlib
import re
import secrets
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from durable_rig import ASYNC, Caller, Gateway, Ledger, Store, harness, new_store, require, until
from processes import cpu_seconds, listening, peak_resident_bytes

CAPACITY, FLOOD, CALM, LIVE = 800, 1200, 500, 10  # a second; the live requests are among them
CONNECTIONS = 256
ROUTES = [{"path": "/jobs", "jobs": {"max_bytes": "8GiB"}},
          {"path": "/writes", "idempotency": {"shared": True}}]
SCRIPT = """
wrk.method = "POST"; wrk.body = string.rep("x", 256); number = 0
if wrk.path == "/jobs" then wrk.headers["Prefer"] = "respond-async" else
    function init(arguments) run = arguments[1] end
    function request()
        number = number + 1; wrk.headers["Idempotency-Key"] = run .. number; return wrk.format()
    end
end"""


class Arrivals:
    """Requests at a steady rate, whatever becomes of them."""

    def __init__(self, gateway: Gateway) -> None:
        self.accepted: dict[str, float] = {}
        self.refused: list[str] = []
        self.live: list[tuple[float, str]] = []
        self.peak = 0.0
        self._gateway, self._number = gateway, 0
        self._idle: list[Caller] = []
        # Without a bound, a pause of this program's own would be followed by a storm of connections.
        self._submitters = asyncio.Semaphore(64)

    async def _send(self, number: int, live: bool) -> None:
        caller = self._idle.pop() if self._idle else Caller(self._gateway.address)
        began = time.monotonic()
        answer = await (caller.call("GET /jobs") if live else caller.call("POST /jobs", ASYNC, str(number)))
        self._idle.append(caller)
        if live:
            self.live.append((time.monotonic() - began, answer.outcome))
        elif answer.outcome == "202":
            self.accepted[str(number)] = time.monotonic()
        else:
            self.refused.append(answer.outcome)

    async def flow(self, rate: int, seconds: float, until_depth: int = -1) -> float:
        began, sent, looked = time.monotonic(), 0, 0.0
        async with asyncio.TaskGroup() as requests:
            while (elapsed := time.monotonic() - began) < seconds:
                for sent in range(sent + 1, int(elapsed * rate) + 1):
                    self._number += 1
                    await self._submitters.acquire()
                    request = requests.create_task(self._send(self._number, sent % (rate // LIVE) == 0))
                    request.add_done_callback(lambda _: self._submitters.release())
                if elapsed > looked + 0.25:
                    looked, depth = elapsed, await self._gateway.metric("jobs_depth")
                    self.peak = max(self.peak, depth)
                    if depth <= until_depth:
                        break
                await asyncio.sleep(0.005)
        require(sent > 0.95 * rate * elapsed, "the machine is too busy for the load to keep its rate")
        return elapsed

    async def audit(self, ledger: Ledger) -> None:
        await asyncio.sleep(0.3)
        await until(self._gateway.drained, "the backlog to drain")
        for caller in self._idle:
            caller.close()
        executed = {body: len(entries) for body, entries in ledger.entries.items() if body}
        require(executed == dict.fromkeys(self.accepted, 1), "the ledger differs from the accepted jobs")
        times = sorted(seconds * 1000 for seconds, _ in self.live)
        print(f"  {len(executed)} jobs accepted, and each executed once; {len(self.refused)} refused")
        print(f"  live requests: median {times[len(times) // 2]:.0f} ms, 99% within "
              f"{times[len(times) * 99 // 100]:.0f} ms (the idle service takes 20 ms)")
        require({outcome for _, outcome in self.live} == {"200"}, "a live request was refused")


@contextlib.asynccontextmanager
async def before_service(kind: str, jobs: dict[str, str]) -> AsyncIterator[tuple[Arrivals, Ledger]]:
    with new_store(kind) as store:
        async with (Ledger(0.02, CAPACITY).serving() as ledger,
                    Gateway(store, ledger.address, [{"path": "/jobs", "jobs": jobs}]) as gateway):
            yield Arrivals(gateway), ledger


async def backlog(kind: str, seconds: int) -> None:
    """1,200 a second into a service of 800, then 500 a second until the backlog has gone"""
    excess = (FLOOD - CAPACITY) * seconds
    ideal = excess / (CAPACITY - CALM)
    async with before_service(kind, {}) as (arrivals, ledger):
        await arrivals.flow(FLOOD, seconds)
        took = await arrivals.flow(CALM, 2 * ideal, until_depth=50)
        print(f"  backlog of {arrivals.peak:.0f} (ideal {excess}) gone in {took:.1f} s (ideal {ideal:.0f})")
        await arrivals.audit(ledger)
    require(not arrivals.refused and took < 1.1 * ideal + 3, "the backlog did not drain in time")


async def objective(kind: str, seconds: int) -> None:
    """the same flood with `start_within: 2s`"""
    async with before_service(kind, {"start_within": "2s"}) as (arrivals, ledger):
        await arrivals.flow(FLOOD, seconds)
        await arrivals.audit(ledger)
    longest = max(ledger.entries[body][0][0] - at for body, at in arrivals.accepted.items())
    print(f"  the longest wait to start was {longest:.2f} s; the backlog peaked at {arrivals.peak:.0f}")
    require(set(arrivals.refused) == {"503 backlog_full"}, f"the refusals were {set(arrivals.refused)}")
    require(longest <= 2, "a job started late")
    require(len(arrivals.accepted) > 0.9 * CAPACITY * seconds, "the service was left idle")


@contextlib.contextmanager
def fast_service(store: Store, address: str) -> Iterator[None]:
    file = store.folder / "nginx.conf"
    users = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    file.write_text(f"""daemon off; master_process off; pid {store.folder}/nginx.pid; events {{}}
        http {{ access_log off; keepalive_requests 10000000; server {{ listen {address}; return 200 ok; }}
        {"".join(f"{name}_temp_path {store.folder};" for name in users)} }}""")
    with subprocess.Popen([harness.program("nginx"), "-e", "stderr", "-c", file]) as process:
        try:
            harness.eventually(lambda: listening(int(address.split(":")[1])))
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def service_address() -> Iterator[str]:
    """Nothing answers there until `fast_service` does, so accepted jobs wait."""
    reservation, address = harness.reserve_port()
    with reservation:
        yield address


def hammer(gateway: Gateway, path: str, seconds: int) -> int:
    """How many requests succeeded. All must."""
    run = secrets.token_hex(8)
    with tempfile.NamedTemporaryFile("w") as script:
        print(SCRIPT, file=script, flush=True)
        report = subprocess.run(["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout", "10",
                                 "-s", script.name, f"http://{gateway.address}{path}", "--", run],
                                check=True, capture_output=True, text=True).stdout
    require("Non-2xx" not in report and "Socket errors" not in report, f"some requests failed:\n{report}")
    return int(re.findall(r"(\d+) requests in", report)[0])


def cpu_used(gateway: Gateway, store: Store) -> float:
    """By the gateway, and by PostgreSQL's processes if there are any."""
    pids = [gateway.process.pid]
    if store.server:
        server = store.server.process.pid
        pids += map(int, Path(f"/proc/{server}/task/{server}/children").read_text().split())
    total = 0.0
    for pid in pids:
        with contextlib.suppress(FileNotFoundError):
            total += cpu_seconds(pid)[1]
    return total


def report(what: str, count: float, seconds: float, cpu: float) -> float:
    """Returns the CPU time of each."""
    print(f"  {count / seconds:8.0f} {what} a second, at {cpu / count * 1e6:.0f} µs of CPU each", flush=True)
    return cpu / count


def measure(gateway: Gateway, store: Store, path: str, seconds: int) -> tuple[float, float]:
    """The rate, and the CPU time of each."""
    before, count = cpu_used(gateway, store), hammer(gateway, path, seconds)
    what = "accepts" if path == "/jobs" else "keyed writes"
    return count / seconds, report(what, count, seconds, cpu_used(gateway, store) - before)


async def measure_deliveries(gateway: Gateway, store: Store, address: str) -> float:
    """The CPU time of each, once the pace is up."""
    async def passes(count: float) -> tuple[float, float, float]:
        async def passed() -> bool:
            return await gateway.metric("jobs_attempts_total") >= count

        await until(passed, "deliveries")
        return await gateway.metric("jobs_attempts_total"), time.monotonic(), cpu_used(gateway, store)

    waiting = min(await gateway.metric("jobs_depth"), 30_000)
    with fast_service(store, address):
        first, last = await passes(waiting / 3), await passes(waiting * 0.9)
    return report("deliveries", *(after - before for before, after in zip(first, last)))


async def throughput(kind: str, seconds: int) -> None:
    """durable accepts and keyed writes a second, each synced to disk"""
    share = 1 if kind == "sqlite" else 0.5
    with new_store(kind) as store, service_address() as address:
        async with Gateway(store, address, ROUTES) as gateway:
            with fast_service(store, address):
                writes, _ = measure(gateway, store, "/writes", seconds)
            accepts, _ = measure(gateway, store, "/jobs", seconds)
            await measure_deliveries(gateway, store, address)
    require(accepts >= 10_000 * share and writes >= 5_000 * share, "below the target")


async def group_commit(kind: str, seconds: int) -> None:
    """accepts for each sync, when strace makes a sync take 5 ms"""
    with tempfile.NamedTemporaryFile("r") as trace, service_address() as address:
        Path(trace.name).chmod(0o666)
        slow = ["strace", "-Dfq", "--seccomp-bpf", "-o", trace.name, "-e", "trace=fsync,fdatasync",
                "-e", "inject=fsync,fdatasync:delay_exit=5000"]
        with new_store(kind, prefix=slow) as store:
            async with Gateway(store, address, ROUTES, slow if kind == "sqlite" else ()) as gateway:
                trace.read()
                accepts = hammer(gateway, "/jobs", seconds)
                syncs = trace.read().count("(DELAYED)")
    require(syncs > 0, "nothing was synced")
    print(f"  {accepts / seconds:.0f} accepts a second, {accepts / syncs:.0f} for each sync")
    require(accepts >= 20 * syncs, "below the target")


def multiply_jobs(store: Store, count: int) -> None:
    """Copies one waiting job in SQL, which takes a fraction of the time that accepting as many would."""
    new_id = "int8send(n)" if store.server else "CAST(printf('%c%015d', char(1), n) AS BLOB)"
    copied = """route, tenant, urgency, state, safe, created, patience, due, expires, keep, bytes, summary,
                key_name, key_slot, key_owner, reader_fields, reader, request"""
    harness.sql(store.location, f"""
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
        INSERT INTO stopbank_jobs (id, {copied}) SELECT {new_id}, {copied}
        FROM (SELECT * FROM stopbank_jobs WHERE state = 'queued' LIMIT 1) AS model CROSS JOIN numbers;
        INSERT INTO stopbank_backlogs SELECT route, 0, {count}, 0, 0, {count} * bytes, 0
        FROM stopbank_jobs LIMIT 1;
        {"CHECKPOINT" if store.server else ""}""")


async def million(kind: str, jobs: int, seconds: int) -> None:
    """the cost of accepting and delivering, and the gateway's memory, before and after a million jobs wait"""
    figures = []
    with new_store(kind) as store, service_address() as address:
        for waiting in 0, jobs:
            if waiting:
                multiply_jobs(store, waiting)
            async with Gateway(store, address, ROUTES) as gateway:
                print(f"  with {waiting} waiting:")
                _, accepting = measure(gateway, store, "/jobs", seconds)
                delivering = await measure_deliveries(gateway, store, address)
                figures.append((accepting, delivering, peak_resident_bytes(gateway.process.pid)))
                print(f"  {figures[-1][2] / 2**20:8.1f} MiB resident at the peak")
    # Two runs alike differ by a fifth.
    require(all(after < 1.3 * before for before, after in zip(*figures)), "the backlog has a cost")
