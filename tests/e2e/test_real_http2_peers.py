"""curl and nghttp2's clients, over every version of HTTP, with and without TLS."""

import random
import subprocess

import pytest

from harness import eventually, program
from harness.http2 import Http2Upstream

LARGE = random.Random(1).randbytes(2_000_000)


def run(name, *arguments):
    result = subprocess.run([program(name), *map(str, arguments)], capture_output=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def urls(upstream, serve, authority):
    """By scheme, of a gateway whose upstream sends each body back."""
    service = upstream(lambda exchange: exchange.reply(body=exchange.request.body or "hello"))
    gateway = serve(service,
                    listen=["127.0.0.1:0", {"address": "127.0.0.1:0", "tls": authority.issue().files}])
    return {scheme: f"{scheme}://{address}/" for scheme, address in zip(("http", "https"), gateway.addresses)}


@pytest.fixture
def large(tmp_path):
    (tmp_path / "large").write_bytes(LARGE)
    return tmp_path / "large"


@pytest.mark.parametrize("scheme, options, version", [
    ("http", "--http1.0", b"1.1"), ("http", "--http1.1", b"1.1"), ("http", "--http2", b"1.1"),
    ("http", "--http2-prior-knowledge", b"2"), ("https", "--http1.0", b"1.1"), ("https", "--http1.1", b"1.1"),
    ("https", "--no-alpn", b"1.1"), ("https", "--http2 --tls-max 1.2", b"2"), ("https", "--tlsv1.3", b"2"),
])
def test_curl(urls, authority, large, scheme, options, version):
    curl = ["curl", "-qsS", "--noproxy", "*", "--cacert", authority.file, *options.split(), urls[scheme]]
    assert run(*curl, "-w", " %{http_version}") == b"hello " + version
    assert run(*curl, "--data-binary", f"@{large}") == LARGE
    assert b"content-length: 5" in run(*curl, "--head").lower()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_nghttp(urls, large, scheme):
    assert run("nghttp", "--multiply=5", "--continuation", "--padding=100", urls[scheme]) == b"hello" * 5
    assert run("nghttp", "--window-bits=12", "--header-table-size=0", "-d", large, urls[scheme]) == LARGE


@pytest.mark.threads
@pytest.mark.parametrize("scheme, options", [("http", "-m8"), ("https", "-m8"), ("https", "--h1")])
def test_h2load(urls, scheme, options):
    report = run("h2load", "-n400", "-c4", options, urls[scheme])
    assert b"400 succeeded, 0 failed, 0 errored" in report and b"400 2xx" in report, report


@pytest.mark.threads
def test_h2load_through_two_gateways(upstream, serve, large):
    service = upstream(lambda exchange: exchange.reply(body=exchange.request.body), kind=Http2Upstream)
    inner = serve(service, service={"protocol": "http2"})
    outer = serve(inner, service={"protocol": "http2"})
    large.write_bytes(LARGE[:100_000])
    report = run("h2load", "-n100", "-c4", "-m8", "-d", large, f"http://{outer.address}/")
    assert b"100 2xx" in report and b"(10000000) data" in report, report
    eventually(lambda: outer.route()["useful"] == 100)
