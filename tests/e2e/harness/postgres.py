"""A private PostgreSQL on loopback."""

import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile

from .waiting import eventually
from .wire import reserve_port, split_address

# The server refuses to run as root.
AS_OWNER = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}


def tool(name):
    found = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))
    assert found, "PostgreSQL is missing: run ./dev install test"
    return found[-1]


class Postgres:
    """`settings` are the server's. Its files go in a new folder under `within`."""

    def __init__(self, within=None, prefix=(), **settings):
        self.folder = tempfile.mkdtemp(prefix="stopbank-postgres-", dir=within)
        if AS_OWNER:
            shutil.chown(self.folder, "postgres")
        self._reservation, self.address = reserve_port()
        self._prefix, self._names, self.process = prefix, itertools.count(), None
        self._settings = {"listen_addresses": "127.0.0.1", "port": split_address(self.address)[1],
                          "unix_socket_directories": ""} | settings
        subprocess.run([tool("initdb"), "-D", self.folder, "-U", "postgres", "-A", "trust", "-N", "-E",
                        "UTF8", "--no-locale"], check=True, capture_output=True, cwd="/", **AS_OWNER)
        self.start()

    def start(self):
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        with open(f"{self.folder}/log", "ab") as log:
            self.process = subprocess.Popen([*self._prefix, tool("postgres"), "-D", self.folder, *options],
                                            stdout=log, stderr=log, cwd="/", **AS_OWNER)
        eventually(lambda: subprocess.run([tool("pg_isready"), "-q", "-d", self.url()]).returncode == 0, 60)

    def crash(self):
        """Ends it with no checkpoint, so that `start` must recover from the log."""
        if self.process.poll() is None:
            with open(f"{self.folder}/postmaster.pid") as file:
                os.kill(int(file.readline()), signal.SIGQUIT)
        self.process.wait()

    def dispose(self):
        self.crash()
        self._reservation.close()
        shutil.rmtree(self.folder)

    def url(self, schema="public", address=None):
        return f"postgres://postgres@{address or self.address}/postgres?options=-csearch_path%3D{schema}"

    def new_store(self):
        """The URL of an empty store."""
        schema = f"store{next(self._names)}"
        sql(self.url(), f"CREATE SCHEMA {schema}")
        return self.url(schema)


def sql(store, statement):
    """Runs a statement on a store of either kind, and returns what it prints."""
    command = ([tool("psql"), "-XAtq", store, "-c", statement] if store.startswith("postgres://")
               else ["sqlite3", "-cmd", ".timeout 5000", store, statement])
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
