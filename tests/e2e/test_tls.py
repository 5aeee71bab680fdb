"""TLS from callers and to upstreams."""

import hashlib
import shutil
import ssl
import time

import pytest

from harness import Authority, Gate, command, eventually, reply
from harness.http2 import Http2Client

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


def secure(tls):
    return [{"address": "127.0.0.1:0", "tls": tls}]


def shown(client):
    return client.socket.getpeercert(binary_form=True)


@pytest.fixture
def stranger(tmp_path):
    return Authority(tmp_path / "stranger")


@pytest.mark.parametrize("use_rsa", [False, True], ids=["ecdsa", "rsa"])
@pytest.mark.parametrize("version", VERSIONS)
def test_both_versions_are_served_with_the_whole_chain(upstream, serve, authority, tmp_path, version,
                                                       use_rsa):
    service, pair = upstream(), Authority(tmp_path / "intermediate", authority).issue(use_rsa=use_rsa)
    client = serve(service, listen=secure(pair.files)).connect(tls=authority.trusting(version=version))
    assert client.get().outcome == "200" and service.last["X-Forwarded-Proto"] == "https"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_older_versions_are_refused(upstream, serve, authority):
    context = authority.trusting(version=ssl.TLSVersion.TLSv1_1)
    context.set_ciphers("ALL:@SECLEVEL=0")
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        serve(upstream(), listen=secure(authority.issue().files)).connect(tls=context)


def test_alpn_prefers_http2_and_may_be_absent(upstream, serve, authority):
    gateway = serve(upstream(), listen=secure(authority.issue().files))
    for offered, chosen in [(["http/1.1", "h2"], "h2"), (["http/1.1"], "http/1.1"), ([], None)]:
        assert gateway.connect(tls=authority.trusting(offered)).socket.selected_alpn_protocol() == chosen


def test_the_name_chooses_the_certificate_and_the_first_is_the_default(upstream, serve, authority):
    first, wild, exact = (authority.issue(name) for name in ("first.test", "*.shop.test", "pay.shop.test"))
    gateway = serve(upstream(), listen=secure({"certificates": [first.files, wild.files, exact.files]}))
    context = authority.trusting(["h2"])
    context.check_hostname = False
    for name, pair in [("first.test", first), ("www.shop.test", wild), ("PAY.shop.test", exact),
                       ("a.b.shop.test", first), ("unknown.test", first), (None, first)]:
        client = gateway.connect(kind=Http2Client, tls=context, name=name)
        assert shown(client) == pair.der and client.get().status == 200, name


@pytest.mark.threads
@pytest.mark.parametrize("version", VERSIONS)
def test_a_session_resumes_on_any_worker_and_keeps_its_client(upstream, serve, authority, version):
    service = upstream()
    gateway = serve(service, workers=4,
                    listen=secure(authority.issue().files | {"client_ca": authority.file}))
    context = authority.trusting(pair=authority.issue("alice"), version=version)
    first = gateway.connect(tls=context)
    first.get()
    for _ in range(8):
        client = gateway.connect(tls=context, session=first.socket.session)
        assert client.get().status == 200 and client.socket.session_reused
    assert len({request["X-Forwarded-Client-Cert"] for request in service.requests}) == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_a_session_does_not_outlive_the_trust_in_its_client(upstream, serve, authority, stranger, version):
    tls = authority.issue().files | {"client_ca": authority.file}
    gateway = serve(upstream(), listen=secure(tls))
    context = authority.trusting(pair=authority.issue("alice"), version=version)
    first = gateway.connect(tls=context)
    first.get()
    tls["client_ca"] = stranger.file
    gateway.reload()

    def turned_away():
        try:
            gateway.connect(tls=context, session=first.socket.session).get()
        except OSError:
            return True
    eventually(turned_away)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("mode", ["required", "optional"])
def test_only_a_verified_client_certificate_is_passed_on(upstream, serve, authority, stranger, mode, version):
    service, alice = upstream(), authority.issue("alice")
    gateway = serve(service, listen=secure(
        authority.issue().files | {"client_ca": authority.file, "client_cert": mode}))

    def ask(pair):
        client = gateway.connect(tls=authority.trusting(pair=pair, version=version))
        assert client.get(headers={"X-Forwarded-Client-Cert": 'Subject="CN=root"'}).status == 200
        return service.last["X-Forwarded-Client-Cert"]

    assert ask(alice) == f'Hash={hashlib.sha256(alice.der).hexdigest()};Subject="CN=alice"'
    if mode == "optional":
        assert ask(None) is None
    for pair in [stranger.issue("alice"), authority.issue("alice", days=-1)] + [None] * (mode == "required"):
        with pytest.raises(OSError):
            ask(pair)


def test_a_subject_stays_inside_its_quotes(upstream, serve, authority):
    service = upstream()
    gateway = serve(service, listen=secure(authority.issue().files | {"client_ca": authority.file}))
    gateway.connect(tls=authority.trusting(pair=authority.issue(subject='a";Hash=0\r\nX-Evil: é\\'))).get()
    subject = service.last["X-Forwarded-Client-Cert"].partition(";Subject=")[2]
    assert "X-Evil" not in service.last and subject.replace("\\\\", "").replace('\\"', "").count('"') == 2


def test_a_cached_reply_belongs_to_the_certificate_that_fetched_it(upstream, serve, authority):
    service = upstream(reply(body="alice's"))
    gateway = serve(service, route={"fallback": {"cache": {"shared": True}}}, listen=secure(
        authority.issue().files | {"client_ca": authority.file, "client_cert": "optional"}))
    alice = authority.issue("alice")
    gateway.connect(tls=authority.trusting(pair=alice)).get()
    service.handler = reply(503)
    assert [gateway.connect(tls=authority.trusting(pair=pair)).get().outcome
            for pair in (alice, authority.issue("alice"), None)] == ["200 cache", "503", "503"]


@pytest.mark.threads
def test_a_reload_rereads_certificates_and_keeps_them_if_the_new_are_bad(upstream, serve, authority):
    live, renewed, context = authority.issue(), authority.issue(), authority.trusting()
    gateway = serve(upstream(), listen=secure(live.files))
    established = gateway.connect(tls=context)
    shutil.copy(renewed.cert, live.cert)
    response = gateway.admin("POST", "/reload", body="")
    assert response.status >= 400 and live.key in response.text
    assert shown(gateway.connect(tls=context)) == live.der
    shutil.copy(renewed.key, live.key)
    gateway.reload()
    eventually(lambda: shown(gateway.connect(tls=context)) == renewed.der)
    assert established.get().status == 200


@pytest.mark.parametrize("fault", ["missing", "not pem", "another's key"])
def test_check_finds_a_key_that_cannot_be_used(upstream, serve, authority, tmp_path, fault):
    gateway, junk = serve(upstream()), tmp_path / "junk.key"
    junk.write_text("junk")
    key = {"missing": f"{junk}.gone", "not pem": str(junk), "another's key": authority.issue().key}[fault]
    gateway.write(gateway.config | {"listen": secure(authority.issue().files | {"key": key})})
    result = command("check", gateway.file)
    assert result.returncode == 2 and "listen[0].tls" in result.stderr and "key" in result.stderr


def test_a_handshake_that_stalls_or_is_plain_text_loses_its_connection(upstream, serve, authority):
    service = upstream()
    gateway = serve(service, listen=secure(authority.issue().files), limits={"header_timeout": "1s"})
    stalled, plain = gateway.connect(), gateway.begin()
    stalled.send(b"\x16\x03\x01\x02\x00\x01")
    assert b" 200 " not in plain.read_to_end() + stalled.read_to_end() and service.count == 0
    assert gateway.connect(tls=authority.trusting()).get().status == 200


def test_a_listener_redirects_to_the_secure_one(upstream, serve, authority):
    service = upstream()
    gateway = serve(service, routes=[{"path": "/routed"}],
                    listen=[{"address": "127.0.0.1:0", "redirect": "https"},
                            *secure(authority.issue().files)])
    port = gateway.addresses[1].rpartition(":")[2]
    for host, name in [("a.test", "a.test"), ("a.test:81", f"a.test:{port}"), ("[::1]:81", f"[::1]:{port}")]:
        for target in ("/routed/%2F?a=b", "//elsewhere"):
            response = gateway.post(target, {"Host": host})
            assert (response.status, response["Location"]) == (308, f"https://{name}{target}")
    assert service.count == 0


def test_an_https_endpoint_gives_its_name_to_host_and_sni(upstream, serve, authority):
    context = authority.issue("localhost").serving()
    service = upstream(tls=context)
    gateway = serve(f"https://localhost:{service.port}", service={"tls": {"ca": authority.file}})
    assert gateway.get().outcome == "200" and context.names == ["localhost"]
    assert service.last["Host"] == f"localhost:{service.port}" and "X-Forwarded-For" not in service.last


@pytest.mark.parametrize("flaw", ["unknown authority", "another name", "another address", "expired"])
def test_an_upstream_that_fails_verification_is_sent_nothing(upstream, serve, authority, flaw):
    pair = authority.issue(*["other.test"] * flaw.startswith("another"), days=-1 if flaw == "expired" else 1)
    service = upstream(tls=pair.serving())
    address = f"localhost:{service.port}" if flaw == "another name" else service.address
    tls = True if flaw == "unknown authority" else {"ca": authority.file}
    gateway = serve(address, service={"tls": tls})
    assert gateway.post().outcome == "502 upstream_failed" and service.count == 0
    assert serve(address, service={"tls": {"verify": False}}).post().outcome == "200"


def test_an_https_endpoint_is_verified_by_the_systems_authorities(upstream, launch, authority, stranger):
    service = upstream(tls=authority.issue().serving())
    config = {"upstreams": {"service": {"endpoints": [f"https://{service.address}"]}},
              "routes": [{"path": "/", "upstream": "service"}]}
    assert [launch(config, env={"SSL_CERT_FILE": each.file}).get().outcome
            for each in (authority, stranger)] == ["200", "502 upstream_failed"]
    options = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0",
               "--upstream", f"https://{service.address}"]
    assert [launch(None, arguments=options, env={"SSL_CERT_FILE": each.file}).get().outcome
            for each in (authority, stranger)] == ["200", "502 upstream_failed"]


def test_upstreams_at_one_address_do_not_share_each_others_trust(upstream, serve, authority, stranger):
    context = authority.issue("bank.test").serving(client_ca=authority.file)
    service = upstream(tls=context)
    good = {"ca": authority.file, "server_name": "bank.test"} | authority.issue("gateway").files
    others = {"misnamed": good | {"server_name": "other.test"}, "distrustful": good | {"ca": stranger.file},
              "unknown": good | stranger.issue("gateway").files}
    gateway = serve(service, service={"tls": good}, workers=1,
                    upstreams={name: {"endpoints": [service.address], "tls": tls} for name,
                               tls in others.items()},
                    routes=[{"path": "/"}] + [{"path": f"/{name}", "upstream": name} for name in others])
    assert gateway.get().outcome == "200" and context.names == ["bank.test"]
    assert [gateway.get(f"/{name}").status for name in others] == [502] * 3 and service.count == 1
    gateway.config["upstreams"]["service"]["tls"] = others["distrustful"]
    gateway.reload()
    eventually(lambda: gateway.get().status != 200)


def test_the_connect_timeout_covers_the_handshake(upstream, serve, authority):
    service = upstream()
    service._converse = lambda wire, _: wire.read_to_end()
    gateway = serve(service, route={"deadline": "60s"},
                    service={"tls": {"ca": authority.file}, "connect_timeout": "100ms"})
    assert gateway.post().outcome == "502 upstream_failed"


def test_a_reply_that_ends_with_the_connection_needs_a_proper_close(upstream, serve, authority):
    def handle(exchange):
        exchange.send("HTTP/1.1 200 OK\r\n\r\nall of it")
        gate(exchange)

    gate = Gate(lambda exchange: exchange.wire.socket.unwrap() if exchange.number == 1 else exchange.reset())
    gateway = serve(upstream(handle, tls=authority.issue().serving()),
                    service={"tls": {"ca": authority.file}})
    gate.let()
    assert gateway.get().text == "all of it"
    client = gateway.begin()
    assert (client.read_head().status, client.read_chunk()) == (200, b"all of it")
    gate.let()
    with pytest.raises(ConnectionError):
        client.read_chunk()


def test_a_large_reply_reaches_a_slow_reader_before_the_close(upstream, serve, authority):
    body = bytes(range(256)) * 30_000
    gateway = serve(upstream(reply(body=body)), listen=secure(authority.issue().files))
    client = gateway.connect(tls=authority.trusting()).begin(headers={"Connection": "close"})
    time.sleep(0.3)
    assert client.response().body == body and client.closed_by_peer()
