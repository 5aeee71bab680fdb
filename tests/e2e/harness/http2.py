"""Scripted HTTP/2 peers. They send whatever they are given, and read strictly.

A connection is read by a thread of its own, and its `changed` guards all of its state and its streams'.
"""

import contextlib
import select
import socket
import ssl
import threading

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings
from h2.errors import ErrorCodes
from hyperframe.frame import GoAwayFrame

from .upstream import Exchange, Upstream
from .waiting import PATIENCE
from .wire import Closed, Message, Wire, connect, to_bytes

Setting = h2.settings.SettingCodes


class Reset(ConnectionError):
    """The peer reset the stream."""


def listed(fields):
    """From a dict, in which a list stands for a repeated field and None for an absent one."""
    return [(name.lower(), str(value)) for name, values in fields.items()
            for value in (values if isinstance(values, list) else [values]) if value is not None]


def to_message(fields):
    pseudo = {name: value for name, value in fields if name.startswith(":")}
    line = f"HTTP/2 {pseudo[':status']}" if ":status" in pseudo else f"{pseudo[':method']} {pseudo[':path']}"
    return Message(line, list(fields))


class Stream:
    def __init__(self, peer, number):
        self.peer, self.id = peer, number
        self.head, self.interim, self.trailers, self.reset_code = None, [], [], None
        self.ended = self.ended_with_head = False
        self.sent = 0  # bytes of body
        self._unread = bytearray()

    def send_head(self, fields, end=False):
        with self.peer.sending() as h2:
            h2.send_headers(self.id, listed(fields) if isinstance(fields, dict) else fields, end)

    def send(self, data, patience=PATIENCE):
        """Sends as flow control allows. Raises TimeoutError once it has allowed nothing for that long."""
        data = memoryview(to_bytes(data))
        while data:
            with self.peer.sending() as h2:
                self._wait(lambda: not self.reset_code and h2.local_flow_control_window(self.id) > 0,
                           patience)
                size = min(len(data), h2.local_flow_control_window(self.id), h2.max_outbound_frame_size)
                h2.send_data(self.id, bytes(data[:size]))
            data, self.sent = data[size:], self.sent + size

    def end(self, trailers=None):
        if trailers:
            return self.send_head(trailers, end=True)
        with self.peer.sending() as h2:
            h2.end_stream(self.id)

    def reset(self, code=ErrorCodes.CANCEL):
        with self.peer.sending() as h2:
            h2.reset_stream(self.id, code)

    def close(self):
        self.peer.close()

    def read_head(self):
        return self._wait(lambda: self.head)

    def read_chunk(self):
        """What has arrived, which is empty at the end. Only what is read opens the stream's window."""
        with self.peer.changed:
            self._wait(lambda: self._unread or self.ended)
            data, self._unread = bytes(self._unread), bytearray()
            if data and not self.ended:
                with contextlib.suppress(OSError), self.peer.sending() as h2:
                    h2.increment_flow_control_window(len(data), self.id)
        return data

    def read_body(self, message):
        message.body = b"".join(iter(self.read_chunk, b""))
        message.trailers = self.trailers
        return message

    def response(self):
        return self.read_body(self.read_head())

    def wait_for_reset(self):
        with contextlib.suppress(Reset):
            self._wait(lambda: False)
        return self.reset_code

    def receive(self, event):
        match event:
            case h2.events.RequestReceived() | h2.events.ResponseReceived():
                self.head, self.ended_with_head = to_message(event.headers), bool(event.stream_ended)
            case h2.events.InformationalResponseReceived():
                self.interim.append(to_message(event.headers))
            case h2.events.DataReceived():
                self._unread += event.data
            case h2.events.TrailersReceived():
                self.trailers = list(event.headers)
            case h2.events.StreamEnded():
                self.ended = True
            case h2.events.StreamReset():
                self.reset_code = event.error_code

    def _wait(self, condition, patience=PATIENCE):
        with self.peer.changed:
            self.peer.changed.wait_for(
                lambda: self.reset_code is not None or self.peer.closed or condition(), patience)
            if value := condition():
                return value
            if self.reset_code is not None:
                raise Reset(self.reset_code)
            raise Closed(self.peer.closed) if self.peer.closed else TimeoutError()


class Connection(h2.connection.H2Connection):
    def _receive_goaway_frame(self, frame):
        """The library would end the streams that a GOAWAY lets finish."""
        event = h2.events.ConnectionTerminated()
        event.error_code, event.last_stream_id = frame.error_code, frame.last_stream_id
        return [], [event]


class Peer:
    def __init__(self, sock, is_client, settings=None):
        self.socket, self.changed, self.streams = sock, threading.Condition(), {}
        self.closed = None  # or why
        self.goaways, self.settled = [], False
        self.h2 = Connection(h2.config.H2Configuration(
            is_client, "latin-1", validate_outbound_headers=False, normalize_outbound_headers=False,
            normalize_inbound_headers=False))
        self.h2.decoder.max_header_list_size = 1 << 20
        sock.setblocking(False)
        with self.sending():
            self.h2.initiate_connection()
            if settings:
                self.h2.update_settings(settings)
            self.h2.increment_flow_control_window(1 << 30)

    @contextlib.contextmanager
    def sending(self):
        with self.changed:
            try:
                yield self.h2
            # The library raises KeyError for a stream that was reset and has since been forgotten.
            except (h2.exceptions.StreamClosedError, h2.exceptions.StreamIDTooLowError, KeyError):
                raise Reset() from None
            self.send_raw(self.h2.data_to_send())

    def send_raw(self, data):
        with self.changed:
            while data:
                if self.closed:  # its reader may have closed the socket
                    raise Closed(self.closed)
                try:
                    data = data[self.socket.send(data):]
                except (BlockingIOError, ssl.SSLWantWriteError):
                    if not self._ready(select.POLLOUT, PATIENCE):
                        raise TimeoutError from None

    def go_away(self, last_stream, code=ErrorCodes.NO_ERROR):
        self.send_raw(GoAwayFrame(0, last_stream, code).serialize())

    def wait_until(self, condition):
        with self.changed:
            assert self.changed.wait_for(condition, PATIENCE), self.closed

    def close(self):
        with self.changed, contextlib.suppress(OSError):
            # An SSLSocket's own shutdown would leave its reader with the ciphertext.
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)

    def read_until_closed(self, on_request=None):
        try:
            while True:
                self._ready(select.POLLIN, 1)
                with self.changed, contextlib.suppress(BlockingIOError, ssl.SSLWantReadError):
                    if not (data := self.socket.recv(1 << 17)):
                        raise Closed("closed by the peer")
                    for event in self.h2.receive_data(data):
                        self._receive(event, on_request)
                    self.changed.notify_all()
                    with contextlib.suppress(OSError):  # what is still unread says why
                        self.send_raw(self.h2.data_to_send())
        except Exception as error:
            with self.changed:
                self.closed = repr(error)
                self.changed.notify_all()
            raise

    def _ready(self, events, seconds):
        poller = select.poll()
        poller.register(self.socket, events)
        return poller.poll(seconds * 1000)

    def _receive(self, event, on_request):
        if isinstance(event, h2.events.ConnectionTerminated):
            self.goaways.append(event)
        elif isinstance(event, h2.events.RemoteSettingsChanged):
            self.settled = True
        elif isinstance(event, h2.events.RequestReceived):
            self.streams[event.stream_id] = Stream(self, event.stream_id)
            on_request(self.streams[event.stream_id])
        if stream := self.streams.get(getattr(event, "stream_id", None)):
            stream.receive(event)


class Http2Client(Peer):
    """One caller's connection. With `settle=False` it does not wait for the server's settings."""

    def __init__(self, address, source=None, settings=None, settle=True, **tls):
        super().__init__(Wire(connect(address, source, **tls)).socket, True, settings)
        self._scheme = "https" if tls else "http"
        self.address = "localhost" if address.startswith("unix:") else address
        threading.Thread(target=self._read, daemon=True).start()
        if settle:
            self.wait_until(lambda: self.settled)

    def open(self, method="GET", target="/", headers=None, end=False, raw=()):
        """Sends a head, with the fields of `raw` just as they are. The body is left to the stream."""
        fields = {":method": method, ":scheme": self._scheme, ":authority": self.address, ":path": target}
        with self.changed:
            stream = Stream(self, self.h2.get_next_available_stream_id())
            self.streams[stream.id] = stream
            stream.send_head(listed(fields | (headers or {})) + list(raw), end)
        return stream

    def begin(self, method="GET", target="/", headers=None, body=None):
        if body is None:
            return self.open(method, target, headers, end=True)
        stream = self.open(method, target, {"Content-Length": len(body)} | (headers or {}))
        with contextlib.suppress(Reset):  # as after an early reply
            stream.send(body)
            stream.end()
        return stream

    def request(self, method, target="/", headers=None, body=None):
        return self.begin(method, target, headers, body).response()

    def get(self, target="/", headers=None):
        return self.request("GET", target, headers)

    def _read(self):
        with self.socket, contextlib.suppress(Exception):  # `closed` tells whoever waits
            self.read_until_closed()


class Http2Exchange(Exchange):
    """Its `wire` is a Stream."""

    def reply(self, status=200, body="ok", headers=None):
        self.upstream.release(self)
        self.begin_chunks(status, {"Content-Length": len(body)} | (headers or {}))
        if self.request.method != "HEAD":
            self.send(body)
        self.wire.end()

    def begin_chunks(self, status=200, headers=None):
        self.wire.send_head({":status": status} | (headers or {}))

    def send_chunk(self, data):
        self.send(data)

    def end_chunks(self, trailers=None):
        self.wire.end(trailers)


class Http2Upstream(Upstream):
    """Each stream is handled on a thread of its own."""

    exchange_type = Http2Exchange

    def __init__(self, *arguments, settings=None, **options):
        self._settings = settings
        super().__init__(*arguments, **options)

    def _converse(self, wire, connection):
        def handle(stream):
            with self._noting_faults():
                self._receive(stream, stream.read_head(), connection)

        Peer(wire.socket, False, self._settings).read_until_closed(
            lambda stream: threading.Thread(target=handle, args=(stream,), daemon=True).start())
