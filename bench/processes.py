"""Starts programs on one core each, and reads what they have used."""

import contextlib
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from proxies import Protocols, Site


class Invalid(Exception):
    """A run went wrong, so its figures would mean nothing."""


def cores() -> tuple[int, int]:
    """One for the program that is measured, and one for both its callers and its upstream."""
    available = sorted(os.sched_getaffinity(0))
    if len(available) < 2:
        raise Invalid("two cores are needed")
    return available[-1], available[0]


def pinned(core: int, command: list[str]) -> list[str]:
    return ["taskset", "-c", str(core), *command]


@contextlib.contextmanager
def new_site(protocols: Protocols = Protocols()) -> Iterator[Site]:
    """Its ports stay bound, though not listening, so that no outgoing connection takes one between rounds."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as front, socket.socket() as back:
        for holder in (front, back):
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        yield Site(Path(folder), front.getsockname()[1], back.getsockname()[1], protocols)


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command: list[str], core: int, port: int) -> Iterator[int]:
    """The id of the command's process, once it listens."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(pinned(core, command), stdout=log, stderr=log)
        try:
            give_up = time.monotonic() + 30
            while not listening(port):
                if process.poll() is not None or time.monotonic() > give_up:
                    log.seek(0)
                    raise Invalid(f"{command[0]} did not start: {log.read()}")
                time.sleep(0.02)
            yield process.pid
        finally:
            process.kill()
            process.wait()


def cpu_seconds(pid: int) -> tuple[float, float]:
    """In user mode, and in all, over every thread."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = (int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in fields[11:13])
    return user, user + system


def peak_resident_bytes(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[0]) * 1024
