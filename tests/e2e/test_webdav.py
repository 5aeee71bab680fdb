"""litmus, the WebDAV compliance suite, finds the same through the gateway as it does without it."""

import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import program, reserve_port
from harness.programs import serving

APACHE = """
ServerName localhost
Listen {address}
PidFile apache.pid
ErrorLog /dev/stderr
User nobody
Group nogroup
DocumentRoot site
DavLockDB locks/db
<Location />
    Dav On
</Location>
"""
MODULES = ["mpm_event", "authz_core", "dav", "dav_fs"]
SUITES = ["basic", "copymove", "props", "locks", "http"]


@pytest.fixture
def apache():
    # Started by root, it becomes another user, who cannot enter pytest's folders.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        for writable in (folder / "site", folder / "locks"):
            writable.mkdir()
            writable.chmod(0o777)
        reservation, address = reserve_port()
        modules = "".join(f"LoadModule {each}_module /usr/lib/apache2/modules/mod_{each}.so\n"
                          for each in MODULES)
        (folder / "apache.conf").write_text(modules + APACHE.format(address=address))
        with serving([program("apache2"), "-X", "-d", folder, "-f", "apache.conf"], reservation):
            yield address


def litmus(address, folder):
    """Every verdict and warning, without the address."""
    result = subprocess.run([program("litmus"), "--keep-going", f"http://{address}/"], cwd=folder,
                            capture_output=True, timeout=100)
    text = result.stdout.decode(errors="replace").replace(address, "SERVER")
    return [line.split("\r")[-1] for line in text.split("\n")]


def test_litmus_gives_the_same_results(apache, serve, tmp_path):
    direct = litmus(apache, tmp_path)
    summaries = re.findall(r"summary for `(\w+)': of \d+ tests run: (\d+) passed", "\n".join(direct))
    assert [suite for suite, _ in summaries] == SUITES, direct
    assert sum(int(passed) for _, passed in summaries) >= 100, direct
    assert litmus(serve(apache).address, tmp_path) == direct
