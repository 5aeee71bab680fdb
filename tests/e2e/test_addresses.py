"""Unix sockets, and who is believed about a caller's address."""

import socket
import tempfile
from pathlib import Path

import pytest

from harness import Upstream, command, eventually
from harness.http2 import Http2Client, Http2Upstream


@pytest.fixture
def sockets():
    """A folder whose path is short enough for a socket's."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.mark.parametrize("kind, protocol", [(Upstream, "http1"), (Http2Upstream, "http2")])
def test_unix_sockets_serve_on_both_sides(sockets, upstream, serve, kind, protocol):
    service = upstream(kind=kind, path=sockets / "service")
    gateway = serve(service, listen=f"unix:{sockets}/gateway",
                    service={"protocol": protocol, "health_check": {"path": "/healthz", "every": "50ms"}})
    assert gateway.post(body=bytes(1_000_000)).outcome == "200" and len(service.last.body) == 1_000_000
    assert gateway.connect(kind=Http2Client).get().outcome == "200"
    assert "/" not in (eventually(lambda: service.checks)[0]["Host"] or "")
    service.stop()
    assert gateway.get().status in (502, 503)
    service.start()
    eventually(lambda: gateway.get().outcome == "200")


def test_a_socket_left_by_a_crash_is_replaced_but_a_live_one_or_a_file_is_not(sockets, upstream, serve):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(sockets / "gateway"))
    gateway = serve(upstream(), listen=f"unix:{sockets}/gateway")
    (sockets / "notes").write_text("precious")
    for name in ("gateway", "notes"):
        gateway.write(gateway.config | {"listen": f"unix:{sockets}/{name}"})
        result = command("run", gateway.file)
        assert result.returncode != 0 and f"{sockets}/{name}" in result.stderr
    assert gateway.get().outcome == "200" and (sockets / "notes").read_text() == "precious"


def test_a_unix_listener_is_handed_over(sockets, upstream, serve, launch):
    old = serve(upstream(), listen=f"unix:{sockets}/gateway")
    new = launch(old.config, arguments=["--takeover"])
    old.wait_for_exit()
    assert new.get().outcome == "200"


def is_new_client(gateway, source, forwarded):
    return gateway.connect(source).get(headers={"X-Forwarded-For": forwarded}).status == 200


ONCE_EACH = {"rate_limit": {"rate": "1/h", "per": "address"}}
TRUSTED = ["127.0.0.2", "10.0.0.0/8", "2001:db8::/32"]


def test_the_client_is_the_rightmost_entry_that_is_not_trusted(upstream, serve):
    gateway = serve(upstream(), route=ONCE_EACH, trusted_proxies=TRUSTED)
    assert is_new_client(gateway, "127.0.0.2", "192.0.2.1")
    for same in ("192.0.2.9, 192.0.2.1", "192.0.2.1,10.1.2.3", ["junk, 192.0.2.1", "2001:db8::1", "10.0.0.1"],
                 "192.0.2.1:4711", "::ffff:192.0.2.1"):
        assert not is_new_client(gateway, "127.0.0.2", same), same
    assert is_new_client(gateway, "127.0.0.2", "192.0.2.1, 192.0.2.2")


def test_junk_from_a_trusted_proxy_earns_no_new_allowance(upstream, serve):
    gateway = serve(upstream(), route=ONCE_EACH, trusted_proxies=TRUSTED)
    assert is_new_client(gateway, "127.0.0.2", None)
    assert not any(is_new_client(gateway, "127.0.0.2", junk) for junk in ("", "unknown", "192.0.2.1, junk"))


@pytest.mark.parametrize("trusted", [TRUSTED, None], ids=["not listed", "no list"])
def test_any_other_peer_is_not_believed(upstream, serve, trusted):
    gateway = serve(upstream(), route=ONCE_EACH, trusted_proxies=trusted)
    assert [is_new_client(gateway, "127.0.0.3", f"192.0.2.{n}") for n in (1, 2)] == [True, False]


def test_only_a_trusted_proxys_fields_go_upstream(upstream, serve):
    claims = {"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": "https", "X-Forwarded-Host": "shop.test"}
    service = upstream()
    gateway = serve(service, trusted_proxies=TRUSTED)
    gateway.connect("127.0.0.2").get(headers=claims)
    assert [service.last[name] for name in claims] == ["192.0.2.1, 127.0.0.2", "https", "shop.test"]
    gateway.connect("127.0.0.3").get(headers=claims)
    assert [service.last[name] for name in claims] == ["127.0.0.3", "http", gateway.address]
