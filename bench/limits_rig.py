"""A gateway under a memory cap, its upstreams, and callers that send whatever they are given."""

import contextlib
import json
import os
import re
import select
import socket
import socketserver
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processes import Invalid, cores, new_site, running
from proxies import ROOT, Site, built, nginx

KIB, MIB = 1 << 10, 1 << 20
CAP_BYTES = 256 * MIB
PATIENCE = 20.0
Script = Callable[[], Iterable[bytes]]


@dataclass(frozen=True)
class Case:
    name: str
    expected: str  # how the result begins
    play: Callable[["Rig"], str]
    within: float = 2  # seconds to the first refusal, or else to the end
    route: str = "upstream: service"  # of /, which comes beside /ok
    service: str = ""
    upstreams: str = ""
    top: str = ""
    script: Script = tuple  # what the upstream "scripted" answers
    workers: int = 2
    cap: int = CAP_BYTES


def request(target: str = "/", fields: str = "", method: str = "GET") -> bytes:
    return f"{method} {target} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n".encode()


def filler(size: int, unit: bytes = b"x") -> Iterator[bytes]:
    piece = unit * (64 * KIB // len(unit))
    return (piece for _ in range(-(-size // len(piece))))


def outcome(reply: bytes) -> str:
    """The status, and the gateway's reason if it gave one."""
    if not reply:
        return "closed"
    reason = re.search(rb"Stopbank-Refusal: (\w+)", reply)
    return reply[9:12].decode() + (f" {reason[1].decode()}" if reason else "")


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload


DATA, HEADERS, SETTINGS, GOAWAY, CONTINUATION = 0, 1, 4, 7, 9
END_STREAM = ACK = 1
END_HEADERS = 4
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0)
# In HPACK: the method, "http", "/" and an authority; then a large field that enters the table, and its index.
GET, POST = b"\x82\x86\x84\x01\x01a", b"\x83\x86\x84\x01\x01a"
NEW_LARGE_FIELD, SAME_FIELD = b"\x40\x01x\x7f\xa1\x1e" + b"v" * 4000, b"\xbe"


class Rig:
    def __init__(self, site: Site, process: "subprocess.Popen[bytes]") -> None:
        self.site, self.process = site, process
        self.held: list[socket.socket] = []
        self.started = self.began = time.monotonic()
        self.refused_at = 0.0
        self.other_peak = 0  # of a command that the case ran
        self.until(lambda: "stopbank: serving" in self.log, "the gateway did not start")
        self.admin_port = int(re.findall(r"admin on \S+:(\d+)", self.log)[0])

    @property
    def log(self) -> str:
        return (self.site.folder / "stderr").read_text()

    def until(self, condition: Callable[[], object], failure: str) -> None:
        give_up = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < give_up:
            if condition():
                return
            time.sleep(0.01)
        raise Invalid(failure if self.process.poll() is None else f"the gateway died: {self.log[-100:]}")

    def admin(self, page: str) -> str:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{self.admin_port}{page}", timeout=PATIENCE) as reply:
            return str(reply.read().decode())

    def status(self) -> Any:
        return json.loads(self.admin("/status"))

    def metric(self, start: str) -> float:
        lines = self.admin("/metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"stopbank_{start}"))

    def connect(self, port: int = 0) -> socket.socket:
        """It stays open until the case is over, and the kernel keeps little of what it does not read."""
        self.held.append(caller := socket.socket())
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * KIB)
        caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        caller.settimeout(PATIENCE)
        caller.connect(("127.0.0.1", port or self.site.port))
        return caller

    def ask(self, head: bytes, rest: Iterable[bytes] = (), port: int = 0) -> str:
        """Sends until it is answered."""
        with self.connect(port) as caller:
            answered = select.poll()
            answered.register(caller, select.POLLIN)
            with contextlib.suppress(ConnectionError):
                caller.sendall(head)
                for piece in rest:
                    if answered.poll(0):
                        break
                    caller.sendall(piece)
            with contextlib.suppress(ConnectionError):
                return outcome(caller.recv(4 * KIB))
        return outcome(b"")

    def note_refusal(self) -> None:
        self.refused_at = self.refused_at or time.monotonic()

    def require_recovery(self) -> None:
        for caller in self.held:
            caller.close()
        self.until(lambda: self.ask(request("/ok")) == "200", "it does not serve afterwards")


@contextlib.contextmanager
def meanwhile(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Runs `work` on a thread. Its event is set when the block ends."""
    over = threading.Event()
    thread = threading.Thread(target=work, args=[over])
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def capped(cap: int, *arguments: str | Path) -> list[str]:
    binary = built(os.environ.get("STOPBANK", ROOT / "build/stopbank"))
    return ["prlimit", f"--data={cap}", binary, *map(str, arguments)]


@contextlib.contextmanager
def scripted(script: Script) -> Iterator[int]:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(OSError):
                self.request.recv(64 * KIB)
                for piece in script():
                    self.request.sendall(piece)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def service(site: Site) -> list[str]:
    """Answers /zeros/NAME with that file of the site's, and all else briefly."""
    for name, size in (("large", 1024 * MIB), ("page", 512 * KIB)):
        with open(site.folder / name, "wb") as file:
            file.truncate(size)
    listeners = "".join(f"listen {address} backlog=65535;" for address in site.endpoints(2))
    return nginx(site, "upstream", f"""large_client_header_buffers 4 64k; sendfile on; server {{ {listeners}
      location /zeros/ {{ alias {site.folder}/; }} location / {{ return 200 ok; }} }}""")


@contextlib.contextmanager
def new_rig(case: Case) -> Iterator[Rig]:
    with (new_site() as site, running(service(site), cores()[1], site.upstream_port),
          scripted(case.script) as port, socket.create_server(("127.0.0.1", 0), backlog=65535) as mute,
          open(site.folder / "stderr", "wb") as log):
        file = site.write("stopbank.yaml", f"""\
listen: 127.0.0.1:{site.port}
admin: 127.0.0.1:0
workers: {case.workers}
{case.top}
upstreams:
  service: {{endpoints: [{", ".join(site.endpoints(2))}], {case.service}}}
  scripted: {{endpoints: [127.0.0.1:{port}]}}
  mute: {{endpoints: [127.0.0.1:{mute.getsockname()[1]}], {case.service}}}
  {case.upstreams.replace("SCRIPTED", f"http://127.0.0.1:{port}")}
routes:
  - {{path: /ok, upstream: service}}
  - {{path: /, {case.route}}}
""")
        process = subprocess.Popen(capped(case.cap, "run", file), stderr=log,
                                   env=os.environ | {"TMPDIR": str(site.folder)})
        try:
            rig = Rig(site, process)
            try:
                yield rig
            finally:
                for caller in rig.held:
                    caller.close()
        finally:
            process.kill()
            process.wait()
