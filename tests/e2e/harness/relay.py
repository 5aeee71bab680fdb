"""A link to PostgreSQL that can fail at the worst moment."""

import contextlib
import re
import socket
import threading

from .wire import bind, split_address

# A prepared statement is announced by its text once, and then run by its name.
PREPARE = re.compile(rb"(s\d+)\0((?:COMMIT|INSERT|UPDATE|DELETE)[^\0]*)\0")


class Relay:
    def __init__(self, target):
        self._target, self._trap, self._sockets = split_address(target), None, []
        self.cut = False  # while set, no connection is let through
        self.sprung = threading.Event()
        self._listener = bind("127.0.0.1", 0)
        self._listener.listen()
        self.address = "127.0.0.1:%d" % self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def break_at_commit(self, after, delivered):
        """Breaks the link at the COMMIT that follows a statement with the text `after`.

        The server gets that COMMIT or not, as `delivered` says. Its answer is lost either way.
        """
        self._trap = (after.encode(), delivered)

    def cut_off(self):
        self.cut = True
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut_off()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            if self.cut:
                return
            self._sockets += [near, far]
            for each in near, far:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._pass_answers, args=(far, near), daemon=True)
            answers.start()
            self._pass_statements(near, far)
            far.shutdown(socket.SHUT_WR)
            answers.join()

    def _pass_answers(self, far, near):
        with contextlib.suppress(OSError):
            while data := far.recv(65536):
                near.sendall(data)

    def _pass_statements(self, near, far):
        texts, armed = {}, False
        while data := near.recv(1 << 20):
            texts.update(PREPARE.findall(data))
            running = [text for name, text in texts.items() if name + b"\0" in data]
            armed = self._trap and (armed or any(self._trap[0] in text for text in running))
            if armed and b"COMMIT" in running:
                delivered, self._trap = self._trap[1], None
                near.shutdown(socket.SHUT_RDWR)
                far.sendall(data if delivered else b"")
                return self.sprung.set()
            far.sendall(data)
