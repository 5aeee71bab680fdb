"""Whether a flood is shed as well over one HTTP/2 connection as over many, and what a second tenant sees."""

import contextlib
import http.server
import random
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import quantiles

from processes import Invalid, cores, new_site, running
from proxies import Site, program, stopbank

STORY = "three times a service's capacity over one HTTP/2 connection, then over many, beside a light tenant"
WORKERS, SERVICE_SECONDS = 24, 0.04
CAPACITY = WORKERS / SERVICE_SECONDS
FLOOD_RATE, LIGHT_RATE = 3 * CAPACITY, 50
MANY_CONNECTIONS = 50
LEAD_SECONDS, FLOOD_SECONDS = 2, 15  # the light tenant starts first


@contextlib.contextmanager
def service(port: int) -> Iterator[None]:
    """A thread pool with an unbounded queue that, like most servers, finishes work whose caller has left."""
    pool, noise = ThreadPoolExecutor(WORKERS), random.Random(1)

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self) -> None:
            with contextlib.suppress(OSError):
                super().handle()

        def do_GET(self) -> None:
            pool.submit(time.sleep, SERVICE_SECONDS * noise.uniform(0.5, 1.5)).result()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 4096

    with pool, Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@dataclass(frozen=True)
class Seen:
    answers: int
    latencies: list[float]  # of those that were served, in milliseconds

    @property
    def served(self) -> int:
        return len(self.latencies)

    @property
    def p95(self) -> float:
        return quantiles(self.latencies, n=20)[-1]


def tenant(site: Site, name: str, connections: int, rate: float, seconds: int) -> Seen:
    log = site.folder / f"{name}.log"
    subprocess.run([program("h2load"), f"-c{connections}", "-m10000", f"--rps={rate / connections}",
                    f"-D{seconds}", f"-HX-Tenant: {name}", f"--log-file={log}", site.url],
                   check=True, capture_output=True, timeout=seconds + 30)
    rows = [line.split("\t") for line in log.read_text().splitlines()]
    seen = Seen(len(rows), [int(microseconds) / 1000 for _, status, microseconds in rows if status == "200"])
    if seen.served < 2:
        raise Invalid(f"{name} was not served")
    return seen


def play(connections: int) -> tuple[Seen, Seen | None]:
    """What the light tenant saw, and the flood if it has any connections."""
    with new_site() as site, service(site.upstream_port), ThreadPoolExecutor() as background:
        command = stopbank(site, keys="deadline: 1s", top="tenant: {header: X-Tenant}")
        with running(command, cores()[0], site.port):
            light = background.submit(tenant, site, "light", 1, LIGHT_RATE, LEAD_SECONDS + FLOOD_SECONDS)
            time.sleep(LEAD_SECONDS)
            heavy = tenant(site, "heavy", connections, FLOOD_RATE, FLOOD_SECONDS) if connections else None
            return light.result(), heavy


def flood() -> bool:
    alone, _ = play(0)
    print(f"  {'flood over':12}{'answered/s':>12}{'served/s':>10}{'p95 ms':>8}"
          f"{'light served':>14}{'p95 ms':>8}")
    print(f"  {'none':42}{alone.served / alone.answers:14.1%}{alone.p95:8.0f}")
    served, unnoticed = [], True
    for connections in (1, MANY_CONNECTIONS):
        light, heavy = play(connections)
        assert heavy
        print(f"  {connections:<12}{heavy.answers / FLOOD_SECONDS:12.0f}{heavy.served / FLOOD_SECONDS:10.0f}"
              f"{heavy.p95:8.0f}{light.served / light.answers:14.1%}{light.p95:8.0f}")
        served.append(heavy.served)
        unnoticed &= light.served >= 0.99 * alone.served and light.p95 <= 2 * alone.p95
    alike = served[0] >= 0.95 * served[1]
    for target, met in (("shed alike", alike), ("unnoticed by the light tenant", unnoticed)):
        print(f"  {target}: {'met' if met else 'MISSED'}")
    return alike and unnoticed
