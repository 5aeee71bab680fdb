"""Starts programs on one core each, and reads what they have used."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from proxies import Protocols, Site, Workload


class Invalid(Exception):
    """A run went wrong, so its figures would mean nothing."""


def cores() -> tuple[int, int]:
    """One for the program that is measured, and one for both its callers and its upstream."""
    available = sorted(os.sched_getaffinity(0))
    if len(available) < 2:
        raise Invalid("two cores are needed")
    return available[-1], available[0]


def pinned(core: int | tuple[int, ...], command: list[str]) -> list[str]:
    return ["taskset", "-c", str(core) if isinstance(core, int) else ",".join(map(str, core)), *command]


@contextlib.contextmanager
def new_site(protocols: Protocols = Protocols(), workload: Workload = Workload()) -> Iterator[Site]:
    """Its ports stay bound, though not listening, so that no outgoing connection takes one between rounds."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as front, socket.socket() as back:
        for holder in (front, back):
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        os.chmod(folder, 0o755)  # nginx's workers give up root
        yield Site(Path(folder), front.getsockname()[1], back.getsockname()[1], protocols, workload)


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command: list[str], core: int | tuple[int, ...], port: int,
            output: Path | None = None) -> Iterator[int]:
    """The id of the command's process, once it listens."""
    with tempfile.TemporaryFile("w+") as log, output.open("a") if output else log as stdout:
        process = subprocess.Popen(pinned(core, command), stdout=stdout, stderr=log, process_group=0)
        try:
            give_up = time.monotonic() + 30
            while not listening(port):
                if process.poll() is not None or time.monotonic() > give_up:
                    log.seek(0)
                    raise Invalid(f"{command[0]} did not start: {log.read()}")
                time.sleep(0.02)
            yield process.pid
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            # Its children may hold the port a little longer, and would pass for the next program.
            give_up = time.monotonic() + 5
            while listening(port) and time.monotonic() < give_up:
                time.sleep(0.02)


def cpu_seconds(pid: int) -> tuple[float, float]:
    """In user mode, and in all: of every thread, and of the children, living or not."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except FileNotFoundError:
        return 0, 0
    ticks = [int(field) / os.sysconf("SC_CLK_TCK") for field in fields[11:15]]
    parts = [(sum(ticks[::2]), sum(ticks)), *(cpu_seconds(int(child)) for child in children)]
    return sum(user for user, _ in parts), sum(total for _, total in parts)


def resident_bytes(pid: int, measure: str = "VmRSS") -> int:
    return int(re.findall(rf"{measure}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


def peak_resident_bytes(pid: int) -> int:
    return resident_bytes(pid, "VmHWM")
