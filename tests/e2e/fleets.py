"""Replicas on one PostgreSQL, each with a line to it that can be cut."""

import contextlib
import select
import socket
import threading
import time

from harness import Load, at_once, eventually
from harness.wire import bind, split_address


class Line:
    """Relays to the store. While `cut`, nothing passes and nobody is told."""

    def __init__(self, target):
        self.cut, self._target = False, split_address(target)
        self._listener = bind("127.0.0.1", 0)
        self._listener.listen()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.cut = False
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([near, far], [], [])[0][0]
                data = source.recv(65536)
                while self.cut:
                    time.sleep(0.02)
                if not data:
                    return
                (far if source is near else near).sendall(data)


class Fleet:
    """Only the first replica's line can be cut."""

    def __init__(self, postgres, launch):
        self.store, self.line = postgres.new_store(), Line(postgres.address)
        self._store_by_line = self.store.replace(postgres.address, self.line.address)
        self._launch, self._loads, self.replicas = launch, {}, []

    def config(self, number, upstream, service=None, route=None, fleet=None, **top):
        return {"store": self.store if number else self._store_by_line,
                "fleet": {"name": "edge", "replica": f"r{number}"} | (fleet or {}),
                "upstreams": {"service": {"endpoints": [upstream.address]} | (service or {})},
                "routes": [{"path": "/", "upstream": "service"} | (route or {})]} | top

    def start(self, size, upstream, **keys):
        self.replicas = [self._launch(self.config(n, upstream, **keys), ready=False) for n in range(size)]
        for replica in self.replicas:
            replica.wait_until_ready()
        return self.replicas

    def restart(self, number, **options):
        self.replicas[number] = self._launch(self.replicas[number].config, **options)
        return self.replicas[number]

    def press(self, replicas, callers, **options):
        for replica in replicas:
            load = Load(replica.address, callers, **{"pause": 0} | options)
            self._loads.setdefault(replica, []).append(load.__enter__())

    def release(self, replicas=None):
        loads = [load for replica in replicas or list(self._loads) for load in self._loads.pop(replica, [])]
        if loads:
            at_once(len(loads), lambda n: loads[n].__exit__())

    def wait_for_share(self, number, wanted, limit="upstream service", **options):
        eventually(lambda: wanted(view(self.replicas[number])["limits"][limit]["share"]), **options)


def view(replica):
    return replica.status()["fleet"]


def states(replica):
    return [(other["replica"], other["state"]) for other in view(replica)["replicas"]]
