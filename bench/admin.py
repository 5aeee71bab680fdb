#!/usr/bin/python3
"""What the admin port costs with 2,000 routes and 5,000 endpoints, while every route has traffic."""

import http.client
import socket
import statistics
import time
from pathlib import Path

from processes import cores, new_site, running
from proxies import stopbank

ROUTES = [f"/r{n}" for n in range(2000)]
ROUNDS = 9
PAGES = ("/status", "/history", "/metrics")


def fetch(connection: http.client.HTTPConnection, path: str) -> int:
    connection.request("GET", path)
    return len(connection.getresponse().read())


def control_milliseconds(pid: int) -> float:
    """The CPU time of the first thread, which serves the admin port."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


def main() -> None:
    with new_site() as site:
        # Nothing listens upstream, so every request is refused, and counted under a reason.
        command = stopbank(site, ROUTES, 5000, "retry: off, objective: {useful: 99%}")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        file = Path(command[-1])
        file.write_text(file.read_text().replace("admin: 127.0.0.1:0", f"admin: 127.0.0.1:{port}"))
        with running(command, cores()[0], site.port) as pid:
            callers, admin = (http.client.HTTPConnection("127.0.0.1", one) for one in (site.port, port))
            costs: dict[str, list[float]] = {name: [] for name in (*PAGES, "each second")}
            sizes = {}
            for _ in range(ROUNDS):
                before, began = control_milliseconds(pid), time.monotonic()
                for route in ROUTES:
                    fetch(callers, route)
                time.sleep(max(0, began + 1 - time.monotonic()))
                costs["each second"].append((control_milliseconds(pid) - before) / (time.monotonic() - began))
                for page in PAGES:
                    before = control_milliseconds(pid)
                    sizes[page] = fetch(admin, page)
                    time.sleep(0.02)
                    costs[page].append(control_milliseconds(pid) - before)
    for name, samples in costs.items():
        size = f", {sizes[name] / 1000:,.0f} kB" if name in sizes else ""
        print(f"{name}: {statistics.median(samples):.1f} ms of CPU{size}")


if __name__ == "__main__":
    main()
