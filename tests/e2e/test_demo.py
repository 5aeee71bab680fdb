"""`stopbank demo`, played faster than it is for people."""

import os
import pty
import re
import signal
import subprocess

import pytest

from harness import Client, command, eventually
from harness.gateway import BINARY, SANITIZER_REPORT

COLUMNS = ("answered", "cached", "refused", "failed", "too late")


def shares(text):
    """{title: [(direct, Stopbank), ...]}, each side as {column: percentage}."""
    acts = {}
    for block in text.split("\n\n"):
        rows = [dict(zip(COLUMNS, (int(cell.strip("<>%-") or 0) for cell in row.split())))
                for row in re.findall(r"^  (?:direct  |Stopbank) .{12}(.*)", block, re.MULTILINE)]
        if rows:
            acts[re.match(r"(?:\[.*?\] )?(.*?):", block)[1]] = list(zip(rows[::2], rows[1::2]))
    return acts


def test_the_demo_ends_by_itself_and_shows_what_protection_changes():
    result = command("demo", "--seconds", 16, stdin=subprocess.DEVNULL, timeout=50)
    assert (result.returncode, result.stderr) == (0, "")
    assert "\033" not in result.stdout and max(map(len, result.stdout.split("\n"))) <= 80
    acts = shares(result.stdout)
    assert all(95 <= sum(side.values()) <= 105 for act in acts.values() for pair in act for side in pair)
    # How much is saved depends on spare CPU, so that is left to the trials.
    assert not any(direct["cached"] or direct["refused"] for act in acts.values() for direct, _ in act)
    assert acts["A flood"][0][0]["answered"] < 50, result.stdout
    direct, guarded = acts["One instance dies"][0]
    assert direct["failed"] > guarded["failed"], result.stdout
    direct, guarded = acts["The whole service is down"][0]
    assert direct["failed"] > 50 and guarded["cached"] and guarded["refused"], result.stdout


@pytest.mark.threads
@pytest.mark.parametrize("options, opens", [((), True), (("--no-browser",), False)])
def test_at_a_desktop_it_opens_the_dashboard_and_stops_on_ctrl_c(tmp_path, options, opens):
    (tmp_path / "xdg-open").write_text(f'#!/bin/sh\necho "$1" >{tmp_path}/opened\n')
    (tmp_path / "xdg-open").chmod(0o755)
    ours, theirs = pty.openpty()
    process = subprocess.Popen([BINARY, "demo", "--keep-running", *options], stdin=theirs, stdout=theirs,
                               stderr=subprocess.PIPE, text=True,
                               env=os.environ | {"DISPLAY": ":0", "PATH": str(tmp_path)})
    try:
        shown = b""
        while shown.count(b"%  direct") < 5:
            shown += os.read(ours, 4096)
        address = re.search(rb"http://([\d.:]+)/", shown)[1].decode()
        with Client(address) as client:
            eventually(lambda: client.get("/status").json["routes"]["/search"]["useful"])
        if opens:
            eventually(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text())
            assert (tmp_path / "opened").read_text() == f"http://{address}/\n"
        assert (tmp_path / "opened").exists() == opens
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=10)[1]
        assert process.returncode == 0 and not SANITIZER_REPORT.search(errors), errors
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
