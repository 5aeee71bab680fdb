"""A scriptable server. Its handler gets an Exchange for each request, on the connection's thread."""

import contextlib
import socket
import threading
import time
import traceback

from .waiting import eventually
from .wire import Wire, bind, chunk, head, reserve_port, split_address, to_bytes


class Exchange:
    """A handler that returns without a reply leaves the request unanswered, and the connection open."""

    def __init__(self, upstream, wire, request, number):
        self.upstream, self.wire, self.request = upstream, wire, request
        self.number = number  # of this request among the upstream's, from 1
        self.send, self.close, self.reset = wire.send, wire.close, wire.reset

    def reply(self, status=200, body="ok", headers=None):
        body = to_bytes(body)
        # Released first, so that the gateway's next request is never counted beside this one.
        self.upstream.release(self)
        self.send(head(f"HTTP/1.1 {status} Scripted", {"Content-Length": len(body)} | (headers or {}))
                  + (b"" if self.request.method == "HEAD" else body))

    def begin_chunks(self, status=200, headers=None):
        self.send(head(f"HTTP/1.1 {status} Scripted", {"Transfer-Encoding": "chunked"} | (headers or {})))

    def send_chunk(self, data):
        self.send(chunk(data))

    def end_chunks(self, trailers=None):
        self.send(head("0", trailers or {}))


def reply(status=200, body="ok", headers=None):
    return lambda exchange: exchange.reply(status, body, headers)


def slow(seconds, handler=reply()):
    def handle(exchange):
        time.sleep(seconds)
        handler(exchange)
    return handle


class Gate:
    """A handler that holds requests until the test lets them through to `handler`."""

    def __init__(self, handler=reply()):
        self._handler, self._passes, self._open = handler, threading.Semaphore(0), False

    def let(self, count=1):
        self._passes.release(count)

    def open(self):
        self._open = True

    def __call__(self, exchange):
        while not self._open and not self._passes.acquire(timeout=0.02):
            if not exchange.upstream.running:
                return
        self._handler(exchange)


class Upstream:
    """`tls` is a server's context. With `path` it listens on that Unix socket."""

    exchange_type = Exchange

    def __init__(self, handler=reply(), host="127.0.0.1", port=0, read_bodies=True, tls=None, path=None):
        self.handler, self._tls, self._path = handler, tls, path
        self.health = 200  # the status for /healthz, which is recorded apart and never reaches the handler
        self.requests, self.checks, self.faults = [], [], []
        self.connections = 0  # ever accepted
        self.peak = 0  # the most requests held at once
        self.running = False
        self._read_bodies, self._lock, self._wires, self._held = read_bodies, threading.Lock(), set(), set()
        self._reservation, self.address = reserve_port(host, port)
        self.host, self.port = split_address(self.address)
        self.start()

    @property
    def count(self):
        return len(self.requests)

    @property
    def targets(self):
        return [request.target for request in self.requests]

    @property
    def last(self):
        return self.requests[-1]

    @property
    def open_connections(self):
        return len(self._wires)

    def wait_for(self, count):
        eventually(lambda: self.count >= count)

    def start(self):
        if self._path:
            self._path.unlink(missing_ok=True)
            self._listener, self.address = socket.socket(socket.AF_UNIX), f"unix:{self._path}"
            self._listener.bind(str(self._path))
        else:
            self._listener = bind(self.host, self.port)
        self._listener.listen(1024)
        self.running = True
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def stop(self):
        """Dies: connections are closed, and new ones refused until `start`."""
        if not self.running:
            return
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        for wire in list(self._wires):
            with contextlib.suppress(OSError):
                # An SSLSocket's own shutdown would leave its reader with the ciphertext.
                socket.socket.shutdown(wire.socket, socket.SHUT_RDWR)
        self.running = False

    def dispose(self):
        self.stop()
        self._reservation.close()

    def release(self, exchange):
        with self._lock:
            self._held.discard(exchange)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock = self._listener.accept()[0]
                if self._tls:
                    sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
                wire = Wire(sock)
                self._wires.add(wire)
                self.connections += 1
                threading.Thread(target=self._serve, args=(wire, self.connections), daemon=True).start()

    def _serve(self, wire, connection):
        with self._noting_faults():
            if self._tls:
                wire.socket.do_handshake()
            self._converse(wire, connection)
        self._wires.discard(wire)
        wire.close()

    @contextlib.contextmanager
    def _noting_faults(self):
        try:
            yield
        except OSError:
            pass
        except Exception:
            self.faults.append(traceback.format_exc())

    def _converse(self, wire, connection):
        while True:
            self._receive(wire, wire.read_head(), connection)

    def _receive(self, wire, request, connection):
        request.connection = connection
        if self._read_bodies:
            wire.read_body(request)
        self._handle(wire, request)

    def _handle(self, wire, request):
        if request.target == "/healthz":
            self.checks.append(request)
            return self.exchange_type(self, wire, request, 0).reply(self.health)
        with self._lock:
            handler = self.handler
            self.requests.append(request)
            exchange = self.exchange_type(self, wire, request, self.count)
            self._held.add(exchange)
            self.peak = max(self.peak, len(self._held))
        try:
            handler(exchange)
        finally:
            self.release(exchange)
