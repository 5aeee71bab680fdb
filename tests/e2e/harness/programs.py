import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path

from .waiting import eventually

ROOT = Path(__file__).resolve().parents[3]


def program(name):
    """The path of a program that `./dev test` provides."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", f"{ROOT}/.cache/bin"]))
    assert path, f"{name} is missing: run ./dev install test"
    return path


@contextlib.contextmanager
def serving(command, reservation):
    """Runs a server of a single process, and waits until it listens on the reserved port."""
    def listening():
        assert process.poll() is None, f"{command[0]} has exited"
        with socket.socket() as probe:
            return probe.connect_ex(reservation.getsockname()) == 0

    with reservation, subprocess.Popen(command) as process:
        try:
            eventually(listening)
            yield
        finally:
            process.kill()
