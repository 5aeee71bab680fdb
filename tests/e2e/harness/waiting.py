"""Tests wait for a condition, not for a time, so that a busy machine only makes them slower."""

import time

PATIENCE = 15  # seconds for anything that should happen at once


def eventually(condition, within=PATIENCE):
    """Returns the first true value of `condition()`."""
    end = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < end, f"still not so after {within} s"
        time.sleep(0.01)
    return value


def holds_for(seconds, condition):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert condition(), f"no longer so within {seconds} s"
        time.sleep(0.01)


class Stopwatch:
    def __init__(self):
        self._start = time.monotonic()

    @property
    def seconds(self):
        return time.monotonic() - self._start
