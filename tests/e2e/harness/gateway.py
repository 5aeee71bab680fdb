"""The binary under test, as a running process."""

import contextlib
import os
import re
import signal
import subprocess

import yaml

from .client import Client
from .programs import ROOT
from .waiting import PATIENCE, eventually

BINARY = os.path.abspath(os.environ.get("STOPBANK", ROOT / "build/stopbank"))
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")
SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
# A test that needs a certain number of workers says so. Every other must pass with any number above one.
WORKERS = int(os.environ.get("STOPBANK_WORKERS", 2))
DEFAULTS = {"listen": "127.0.0.1:0", "admin": "127.0.0.1:0", "workers": WORKERS}


def command(*arguments, **options):
    """Runs `stopbank ARGUMENTS` to its end."""
    result = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True,
                            **{"timeout": PATIENCE} | options)
    assert result.returncode >= 0 and not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Gateway:
    """`config` is a dict laid over DEFAULTS (None drops a key), the text of a file, or None for no file."""

    def __init__(self, folder, config, arguments=(), env=None, prefix=()):
        folder.mkdir()
        self.folder, self.file, self.config = folder, folder / "stopbank.yaml", None
        self.address = self.admin_address = self.token = None
        self._clients, self._killed = [], False
        if config is not None:
            self.write(config)
            arguments = [*arguments, self.file]
        with open(folder / "stderr", "wb") as stderr, open(folder / "stdout", "wb") as stdout:
            self.process = subprocess.Popen([*prefix, BINARY, "run", *arguments], cwd=folder, stdout=stdout,
                                            stderr=stderr, env=os.environ | (env or {}))

    def wait_until_listening(self):
        eventually(lambda: "stopbank: serving" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.addresses = re.findall(r"stopbank: listening on (\S+)", self.log)
        self.address = self.addresses[0]
        self.admin_address = next(iter(re.findall(r"stopbank: admin on (\S+)", self.log)), None)

    def wait_until_ready(self):
        def is_ready():
            with contextlib.suppress(ConnectionError):  # in a takeover, the old process may accept and leave
                return self.admin("GET", "/readyz").status == 200

        if self.admin_address:
            eventually(is_ready)

    @property
    def log(self):
        return (self.folder / "stderr").read_text(errors="replace")

    def write(self, config):
        if isinstance(config, dict):
            self.config = {key: value for key, value in (DEFAULTS | config).items() if value is not None}
            if isinstance(admin := self.config.get("admin"), dict):
                self.token = admin.get("token")
            config = yaml.dump(self.config, Dumper=PlainDumper, sort_keys=False)
        self.file.with_suffix(".new").write_text(config)
        self.file.with_suffix(".new").replace(self.file)

    def reload(self, config=None):
        """Reloads, by default with `self.config`, which a test may have edited."""
        self.write(config or self.config)
        response = self.admin("POST", "/reload", body="")
        assert response.status == 200, response

    def connect(self, source=None, kind=Client, listener=0, **options):
        self._clients.append(kind(self.addresses[listener], source, **options))
        return self._clients[-1]

    def begin(self, *request, **named):
        return self.connect().begin(*request, **named)

    def request(self, *request, **named):
        with Client(self.address) as client:
            return client.request(*request, **named)

    def get(self, target="/", headers=None):
        return self.request("GET", target, headers)

    def post(self, target="/", headers=None, body="body"):
        return self.request("POST", target, headers, body)

    def admin(self, method, target, headers=None, body=None):
        credentials = {"Authorization": self.token and f"Bearer {self.token}"}
        with Client(self.admin_address) as client:
            return client.request(method, target, credentials | (headers or {}), body)

    def set_flag(self, name, enabled):
        response = self.admin("POST", f"/flags/{name}", body=f'{{"enabled": {str(enabled).lower()}}}')
        assert response.status == 200, response

    def status(self):
        return self.admin("GET", "/status").json

    def upstream(self, name="service"):
        return self.status()["upstreams"][name]

    def route(self, name="/"):
        return self.status()["routes"][name]

    def endpoint_states(self, name="service"):
        return {endpoint["address"]: endpoint["state"] for endpoint in self.upstream(name)["endpoints"]}

    def wait_for_queue(self, depth, name="service"):
        eventually(lambda: self.upstream(name)["queue"]["depth"] == depth)

    def samples(self):
        """Every metric as (name, labels, value)."""
        lines = self.admin("GET", "/metrics").text.split("\n")
        matches = [SAMPLE.fullmatch(line) for line in lines if line and not line.startswith("#")]
        return [(match[1], dict(LABEL.findall(match[2] or "")), float(match[3])) for match in matches]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(value for sample, found, value in self.samples()
                   if sample == name and labels.items() <= found.items())

    def terminate(self):
        self.process.send_signal(signal.SIGTERM)

    def wait_for_exit(self):
        assert self.process.wait(PATIENCE) == 0, self.log

    def stop(self):
        self.terminate()
        self.wait_for_exit()

    def kill(self):
        self._killed = True
        self.process.kill()
        self.process.wait()

    def hang_up(self):
        for client in self._clients:
            client.close()

    def finish(self):
        """What must hold after any test: nothing leaked, a clean exit, and no sanitizer's report."""
        try:
            if self.process.poll() is None and self.admin_address:
                with contextlib.suppress(ConnectionError):  # the test may have left it draining
                    eventually(self._holds_no_work)
            if self.address and not self._killed:
                self.stop()
            assert not SANITIZER_REPORT.search(self.log), self.log
        finally:
            self.kill()
            print(self.log[-8000:])

    def _holds_no_work(self):
        upstreams = self.status()["upstreams"].values()
        return not any(upstream["slots"] or upstream["queue"]["depth"] for upstream in upstreams)


class PlainDumper(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True
