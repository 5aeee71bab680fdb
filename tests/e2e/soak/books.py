"""What happened, as every thread of a soak notes it."""

import threading
import traceback
from collections import Counter, deque


class Books:
    def __init__(self):
        self._lock = threading.Lock()
        self.broken = []  # the promises that were not kept
        self.outcomes = Counter()  # of all calls
        self.sound, self.served = Counter(), Counter()  # calls with no fault of their own, by what they used
        self.events = Counter()
        self.executed = Counter()  # writes that reached an upstream, by id
        self.jobs = deque()  # (call, URL) of those accepted and not yet seen to end
        self.bytes = 0  # of bodies, checked
        self.longest = 0.0  # seconds from a call's last byte to its answer or close
        self.over = threading.Event()  # ends the upstreams' hangs

    def count(self, counter, *keys):
        with self._lock:
            counter.update(keys)

    def note(self, event):
        self.count(self.events, event)

    def require(self, holds, promise):
        if not holds:
            self.broken.append(promise)
        return holds

    def start(self, work, *arguments):
        """A thread whose own failure fails the soak."""
        def run():
            try:
                work(*arguments)
            except Exception:
                self.broken.append(traceback.format_exc())

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread
