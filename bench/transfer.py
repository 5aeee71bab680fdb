"""Memory while a fast upstream sends a large body to a slow reader."""

import contextlib
import http.client
import random
import socket
import threading
import time

from processes import Invalid, cores, new_site, peak_resident_bytes, running
from proxies import stopbank

STORY = "2 GB to a reader that stalls for 2 s, then takes at most 200 MB a second"
BLOCK = random.Random(1).randbytes(1_000_000)
BLOCKS = 2000
STALL_SECONDS = 2
SECONDS_PER_BLOCK = 0.005
TARGET_BYTES = 50_000_000


def send_body(listener: socket.socket) -> None:
    with contextlib.suppress(OSError), listener.accept()[0] as connection:
        connection.recv(65536)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (BLOCKS * len(BLOCK)))
        for _ in range(BLOCKS):
            connection.sendall(BLOCK)


def read_slowly(port: int) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", "/")
        response = connection.getresponse()
        time.sleep(STALL_SECONDS)
        for number in range(BLOCKS):
            if response.read(len(BLOCK)) != BLOCK:
                raise Invalid(f"status {response.status}, and the body is wrong after {number} MB")
            time.sleep(SECONDS_PER_BLOCK)


def transfer() -> bool:
    with new_site() as site, socket.create_server(("127.0.0.1", site.upstream_port)) as listener:
        threading.Thread(target=send_body, args=(listener,), daemon=True).start()
        with running(stopbank(site), cores()[0], site.port) as pid:
            read_slowly(site.port)
            peak = peak_resident_bytes(pid)
    met = peak < TARGET_BYTES
    print(f"  peak resident: {peak / 1e6:.1f} MB; target {TARGET_BYTES / 1e6:.0f} MB "
          f"{'met' if met else 'MISSED'}")
    return met
