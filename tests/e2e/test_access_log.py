"""One JSON line for each request, which never holds a request up."""

import json
import os

import pytest

from harness import Gate, Load, eventually


def entries(path, count):
    eventually(lambda: path.exists() and path.read_text().count("\n") >= count)
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_access_log_describes_each_request_and_keeps_secrets_out(upstream, serve, tmp_path):
    service = upstream(lambda exchange: exchange.reply(503 if exchange.number == 1 else 200, "12345"))
    log = tmp_path / "access.log"
    client = serve(service, access_log=str(log), tenant={"header": "X-Tenant"},
                   routes=[{"path": "/a"}]).connect()
    client.get("/a/b?key=secret", {"Host": "shop.example", "X-Tenant": "acme", "Authorization": "secret"})
    client.get('/"\\', {"X-Tenant": '"\xff\t'})
    served, refused = entries(log, 2)
    assert served.items() >= {
        "method": "GET", "host": "shop.example", "path": "/a/b", "route": "/a", "upstream": "service",
        "endpoint": service.address, "tenant": "acme", "status": 200, "attempts": 2, "client": "127.0.0.1",
    }.items()
    assert served["duration_ms"] >= served["queued_ms"] >= 0 and served["bytes"] >= 5 and served["time"]
    assert (refused["status"], refused["refusal"], refused["path"]) == (404, "no_route", '/"\\')
    assert "secret" not in log.read_text()


@pytest.mark.threads
def test_the_access_log_is_complete_at_exit(upstream, serve):
    gateway = serve(upstream(), workers=4, access_log="-")
    with Load(gateway.address, callers=8) as load:
        load.wait_for_more(500)
    gateway.stop()
    assert len(entries(gateway.folder / "stdout", 1)) == load.outcomes["200"]


def test_an_access_log_that_nobody_reads_blocks_no_request(upstream, serve, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)):
        client = serve(upstream(), access_log=str(pipe)).connect()
        assert {client.get("/" + "x" * 4000).outcome for _ in range(1000)} == {"200"}


def test_a_caller_who_left_is_logged(upstream, serve, tmp_path):
    service = upstream(Gate())
    client = serve(service, access_log=str(tmp_path / "access.log")).begin()
    service.wait_for(1)
    client.close()
    assert [entry["outcome"] for entry in entries(tmp_path / "access.log", 1)] == ["cancelled"]


def test_a_reload_reopens_a_rotated_log(upstream, serve, tmp_path):
    log = tmp_path / "access.log"
    gateway = serve(upstream(), access_log=str(log))
    gateway.get("/before")
    entries(log, 1)
    log.rename(tmp_path / "access.log.1")
    gateway.reload()
    eventually(log.exists)
    gateway.get("/after")
    assert [entry["path"] for entry in entries(log, 1)] == ["/after"]
