#!/usr/bin/python3
"""How soon a registry's change is in force, with 5,000 endpoints and 2,000 routes.

A stand-in registry moves every endpoint between two services. The time runs from that moment to the first of
20 replies in a row from the new service. Changes follow one another with no rest, so pacing is included.
Exits 1 if any takes a second.
"""

import argparse
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from processes import cpu_seconds

HOSTS = [f"127.1.{number // 250}.{1 + number % 250}" for number in range(5000)]
ROUTES = 2000
SLICE = 100  # endpoints, as Kubernetes makes them by default
CHANGES = 20
IN_A_ROW = 20
TARGET = 1.0  # seconds
PATIENCE = 20.0
IDLE = 10.0


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass

    def begin(self, *fields: tuple[str, object]) -> None:
        self.send_response(200)
        for name, value in fields:
            self.send_header(name, str(value))
        self.end_headers()


@contextmanager
def serving(handler: type[Handler]) -> Iterator[int]:
    """Listens on every loopback address, and on no other."""
    with ThreadingHTTPServer(("", 0), handler, bind_and_activate=False) as server:
        server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        server.socket.bind(("", 0))
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.socket.getsockname()[1]
        finally:
            server.shutdown()


class Service(Handler):
    def do_GET(self) -> None:
        self.begin(("Port", self.connection.getsockname()[1]), ("Content-Length", 0))


def consul_list(port: int) -> bytes:
    """The padding brings an entry to the size of Consul's own."""
    return json.dumps([{"Node": {"Address": host, "Meta": {f"key-{key}": "x" * 20 for key in range(30)}},
                        "Service": {"Port": port, "Weights": {"Passing": 1, "Warning": 1}},
                        "Checks": [{"Status": "passing"}] * 2} for host in HOSTS]).encode()


def slices(port: int) -> list[dict[str, Any]]:
    return [{"metadata": {"name": f"web-{first}", "resourceVersion": "1"}, "addressType": "IPv4",
             "ports": [{"port": port}],
             "endpoints": [{"addresses": [host], "conditions": {"ready": True}, "nodeName": "x" * 30,
                            "targetRef": {"kind": "Pod", "name": "x" * 30, "uid": "x" * 36}}
                           for host in HOSTS[first:first + SLICE]]} for first in range(0, len(HOSTS), SLICE)]


class Registry:
    """Speaks as Consul and as Kubernetes. Version n lists the service on `ports[n % 2]`."""

    def __init__(self, ports: list[int]) -> None:
        self.ports, self.version, self.changed = ports, 1, threading.Condition()
        self.lists = [consul_list(port) for port in ports]
        self.events = [b"".join(json.dumps({"type": "MODIFIED", "object": each}).encode() + b"\n"
                                for each in slices(port)) for port in ports]

    def change(self) -> int:
        with self.changed:
            self.version += 1
            self.changed.notify_all()
            return self.ports[self.version % 2]

    def after(self, seen: int) -> int:
        with self.changed:
            self.changed.wait_for(lambda: self.version > seen, PATIENCE)
            return self.version

    def answer(self, call: Handler) -> None:
        query = dict(parse_qsl(urlsplit(call.path).query))
        if "index" in query:
            version = self.after(int(query["index"]))
            call.begin(("X-Consul-Index", version))
            call.wfile.write(self.lists[version % 2])
        elif "watch" in query:
            call.begin()
            version = 1
            while version < (version := self.after(version)):
                call.wfile.write(self.events[version % 2])
        else:
            call.begin()
            page = {"metadata": {"resourceVersion": "1"}, "items": slices(self.ports[1])}
            call.wfile.write(json.dumps(page).encode())


@contextmanager
def gateway(binary: Path, discovery: dict[str, Any]) -> Iterator[tuple[int, HTTPConnection]]:
    with tempfile.TemporaryDirectory() as folder:
        file, log = Path(folder, "stopbank.yaml"), Path(folder, "log")
        file.write_text(json.dumps({
            "listen": "127.0.0.1:0", "upstreams": {"web": {"discovery": discovery}},
            "routes": [{"path": f"/{number}", "upstream": "web"} for number in range(ROUTES)]}, indent=1))
        with log.open("w") as output, subprocess.Popen([binary, "run", file], stderr=output) as process:
            try:
                end = time.monotonic() + PATIENCE
                while not (found := re.search(r"listening on (\S+)\n", log.read_text())):
                    if process.poll() is not None or time.monotonic() > end:
                        sys.exit(f"the gateway did not start:\n{log.read_text()}")
                    time.sleep(0.02)
                with closing(HTTPConnection(found[1], timeout=PATIENCE)) as connection:
                    yield process.pid, connection
            finally:
                process.terminate()


def seconds_until(connection: HTTPConnection, port: int) -> float:
    start = time.monotonic()
    arrivals: list[float] = []
    while len(arrivals) < IN_A_ROW:
        if time.monotonic() - start > PATIENCE:
            sys.exit(f"a change was not in force after {PATIENCE} s")
        connection.request("GET", f"/{ROUTES - 1}")
        response = connection.getresponse()
        response.read()
        arrivals = [*arrivals, time.monotonic()] if response.getheader("Port") == str(port) else []
        time.sleep(0.002)
    return arrivals[0] - start


def measure(binary: Path, source: str, keys: dict[str, str]) -> float:
    class Front(Handler):
        def do_GET(self) -> None:
            with suppress(ConnectionError):
                registry.answer(self)

    with serving(Service) as first, serving(Service) as second, serving(Front) as port:
        registry = Registry([first, second])
        discovery = {source: {"url": f"http://127.0.0.1:{port}", "service": "web"} | keys}
        with gateway(binary, discovery) as (pid, connection):
            seconds_until(connection, second)
            times = [seconds_until(connection, registry.change()) for _ in range(CHANGES)]
            before = cpu_seconds(pid)[1]
            time.sleep(IDLE)
            idle = (cpu_seconds(pid)[1] - before) / IDLE
    print(f"{source:<12}{min(times) * 1e3:>7.0f} ms{statistics.median(times) * 1e3:>7.0f} ms"
          f"{max(times) * 1e3:>7.0f} ms{idle:>10.1%}")
    return max(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).resolve().parents[1] / "build/stopbank")
    binary = parser.parse_args().binary
    print(f"{'source':<12}{'best':>10}{'median':>10}{'worst':>10}{'idle CPU':>10}")
    worst = max(measure(binary, "consul", {}), measure(binary, "kubernetes", {"namespace": "bench"}))
    return int(worst >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
