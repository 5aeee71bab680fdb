"""Opening a store, and what is refused."""

import os
import stat

import pytest

from harness import command, eventually, reserve_port, sql


def start_fails(gateway, store):
    gateway.write(gateway.config | {"store": store})
    result = command("run", gateway.file)
    assert result.returncode != 0
    return result.stderr


def test_a_flag_outlives_the_process(serve, launch, upstream, store):
    gateway = serve(upstream(), store=store, flags={"works": False})
    gateway.set_flag("works", True)
    gateway.kill()
    assert launch(gateway.config).status()["flags"] == {"works": True}


def test_a_newer_schema_is_left_alone(serve, upstream, store):
    gateway = serve(upstream(), store=store)
    gateway.stop()
    sql(store, "UPDATE stopbank_schema SET version = 999")
    assert "a newer Stopbank wrote it" in start_fails(gateway, store)
    assert sql(store, "SELECT version FROM stopbank_schema") == "999"


def test_an_older_schema_is_migrated(serve, launch, upstream, store):
    sql(store, """CREATE TABLE stopbank_schema (version BIGINT); INSERT INTO stopbank_schema VALUES (1);
                  CREATE TABLE stopbank_flags (name TEXT PRIMARY KEY, enabled BIGINT NOT NULL);
                  INSERT INTO stopbank_flags VALUES ('works', 1)""")
    assert serve(upstream(), store=store, flags={"works": False}).status()["flags"] == {"works": True}
    assert sql(store, "SELECT count(*) FROM stopbank_jobs") == "0"


def test_another_programs_file_is_left_alone(serve, upstream, tmp_path):
    file = tmp_path / "other.db"
    sql(str(file), "CREATE TABLE orders (id)")
    before = file.read_bytes()
    assert "another program's database" in start_fails(serve(upstream()), str(file))
    assert file.read_bytes() == before


def test_only_the_gateways_user_can_read_its_files(serve, upstream, tmp_path):
    (tmp_path / "s.db").touch(0o644)
    serve(upstream(), store=str(tmp_path / "s.db"))
    assert {stat.S_IMODE(os.stat(file).st_mode) for file in tmp_path.glob("s.db*")} == {0o600}


@pytest.mark.parametrize("password", ["hunter2", "hunter2%zz", "x@hunter2", "hunter2/x"])
def test_a_failure_to_connect_never_shows_the_password(serve, upstream, password):
    reservation, address = reserve_port()
    with reservation:
        message = start_fails(serve(upstream()), f"postgres://me:{password}@{address}/db")
    assert "store" in message and "hunter2" not in message


def test_it_connects_again_after_a_restart(serve, upstream, postgres):
    gateway = serve(upstream(), store=postgres.new_store(), flags={"works": False})

    def warning():
        return gateway.admin("PUT", "/flags/works", body='{"enabled": true}').json.get("warning")

    postgres.crash()
    assert "not stored" in warning()
    postgres.start()
    eventually(lambda: warning() is None)
