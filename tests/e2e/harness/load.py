"""Many callers at once."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from .client import Client
from .waiting import eventually

LONGEST_LOAD = 90  # seconds, should a test never end it


def at_once(count, call):
    """The results of call(0) to call(count - 1), each on its own thread."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(call, range(count)))


def in_background(call):
    """The future of `call()`."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(call)
    pool.shutdown(wait=False)
    return future


class Load:
    """Steady callers for the length of a `with` block. They never retry, so every loss is in `outcomes`."""

    def __init__(self, address, callers=4, method="GET", target="/", headers=None, keep_alive=True,
                 pause=0.002):
        self._address, self._keep_alive, self._pause = address, keep_alive, pause
        self._request = (method, target, headers, None if method == "GET" else "body")
        self._results, self._stopping = [], threading.Event()
        self._threads = [threading.Thread(target=self._call, daemon=True) for _ in range(callers)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    @property
    def outcomes(self):
        return Counter(list(self._results))

    def wait_for_more(self, count=20):
        goal = len(self._results) + count
        eventually(lambda: len(self._results) >= goal)

    def _call(self):
        end = time.monotonic() + LONGEST_LOAD
        while not self._stopping.is_set() and time.monotonic() < end:
            try:
                self._use_one_connection(end)
            except Exception as error:
                self._results.append(repr(error))
                self._stopping.wait(0.01)

    def _use_one_connection(self, end):
        with Client(self._address) as client:
            while time.monotonic() < end:
                response = client.request(*self._request)
                self._results.append(response.outcome)
                if self._stopping.wait(self._pause) or not self._keep_alive:
                    return
                if response["Connection"] == "close":
                    return
