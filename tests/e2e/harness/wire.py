"""HTTP/1.1 on a bare socket. It sends whatever it is given, and reads strictly."""

import contextlib
import json
import re
import select
import socket
import struct
import time
from dataclasses import dataclass, field
from pathlib import Path

from .waiting import PATIENCE

FIELD_LINE = re.compile(r"([!#$%&'*+.^_`|~0-9A-Za-z-]+):[ \t]*([^\r\n\0]*?)[ \t]*")


def largest_buffer(setting):
    return int(Path("/proc/sys/net/ipv4", setting).read_text().split()[-1])


# What can be sent through the gateway to a peer that never reads: two send buffers, the gateway's receive
# buffer, which the kernel grows, and a margin for the gateway and the peer themselves.
MOST_IN_TRANSIT = 2 * largest_buffer("tcp_wmem") + largest_buffer("tcp_rmem") + (4 << 20)


class Closed(ConnectionError):
    """The peer closed or reset the connection before the end of a message."""


@dataclass(repr=False)
class Message:
    line: str
    fields: list
    body: bytes = b""
    trailers: list = field(default_factory=list)
    at: float = field(default_factory=time.monotonic)
    connection: int = 0  # of a request: which of its upstream's connections carried it

    def all(self, name):
        return [value for key, value in self.fields if key.lower() == name.lower()]

    def __getitem__(self, name):
        """The field's values as one list, or None."""
        return ", ".join(self.all(name)) if name in self else None

    def __contains__(self, name):
        return bool(self.all(name))

    def __repr__(self):
        return f"<{self.line} {str(self.fields)[:600]} {self.body[:300]!r}>"

    @property
    def method(self):
        return self.line.split(" ")[0]

    @property
    def target(self):
        return self.line.split(" ")[1]

    @property
    def status(self):
        return int(self.line.split(" ")[1])

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def outcome(self):
        """The status, with the reason or the kind of fallback if the gateway made the reply."""
        mark = self["Stopbank-Refusal"] or self["Stopbank-Fallback"]
        return f"{self.status} {mark}" if mark else str(self.status)


def to_bytes(data):
    return data.encode("latin-1") if isinstance(data, str) else data


def head(line, fields):
    """`fields` is a dict. A list stands for a repeated field, and None for an absent one."""
    lines = [line]
    for name, values in fields.items():
        lines += [f"{name}: {v}" for v in (values if isinstance(values, list) else [values]) if v is not None]
    return to_bytes("\r\n".join(lines) + "\r\n\r\n")


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), to_bytes(data))


def split_address(address):
    host, port = address.rsplit(":", 1)
    return host.strip("[]"), int(port)


def connect(address, source=None, tls=None, name="localhost", session=None):
    """A socket to `host:port` or `unix:PATH`. `tls` is a context, and `name` what to ask it for."""
    if address.startswith("unix:"):
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(PATIENCE)
        sock.connect(address.removeprefix("unix:"))
    else:
        sock = socket.create_connection(split_address(address), PATIENCE, source and (source, 0))
    return tls.wrap_socket(sock, server_hostname=name, session=session) if tls else sock


def bind(host, port):
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind((host, port))
    return sock


def reserve_port(host="127.0.0.1", port=0):
    """A socket that refuses connections, and keeps its port from others until a server names it."""
    sock = bind(host, port)
    return sock, (f"[{host}]" if ":" in host else host) + f":{sock.getsockname()[1]}"


class Wire:
    def __init__(self, sock):
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = sock
        self._buffer = bytearray()

    def send(self, data):
        self.socket.sendall(to_bytes(data))

    def close(self):
        self._buffer.clear()
        self.socket.close()

    def reset(self):
        with contextlib.suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def readable(self, within):
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(self._buffer or poller.poll(within * 1000))

    def closed_by_peer(self, within=PATIENCE):
        """Whether the peer closes in that time, without sending anything more."""
        return self.readable(within) and not self._buffer and not self._fill()

    def read(self, size):
        while len(self._buffer) < size:
            self._need_more()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def read_to_end(self):
        while self._fill():
            pass
        return self.read(len(self._buffer))

    def read_head(self):
        return Message(self._read_line(), self._read_fields())

    def read_chunk(self):
        """The last chunk is empty, and its trailers stay unread."""
        size = int(self._read_line().split(";")[0], 16)
        data = self.read(size)
        assert not size or self.read(2) == b"\r\n"
        return data

    def read_body(self, message, until_close=False):
        lengths, codings = message.all("Content-Length"), message.all("Transfer-Encoding")
        assert len(lengths + codings) <= 1, f"ambiguous framing: {message}"
        if codings:
            assert codings[0].lower() == "chunked", message
            message.body = b"".join(iter(self.read_chunk, b""))
            message.trailers = self._read_fields()
        elif lengths:
            assert lengths[0].isdigit(), message
            message.body = self.read(int(lengths[0]))
        elif until_close:
            message.body = self.read_to_end()
        return message

    def _read_fields(self):
        fields = []
        for line in iter(self._read_line, ""):
            match = FIELD_LINE.fullmatch(line)
            assert match, f"malformed field: {line!r}"
            fields.append(match.groups())
        return fields

    def _read_line(self):
        while (end := self._buffer.find(b"\r\n")) < 0:
            self._need_more()
        return self.read(end + 2)[:-2].decode("latin-1")

    def _need_more(self):
        if not self._fill():
            raise Closed(f"closed after {bytes(self._buffer[-200:])!r}")

    def _fill(self):
        try:
            data = self.socket.recv(1 << 17)
        except ConnectionResetError:
            return False
        self._buffer += data
        return bool(data)
