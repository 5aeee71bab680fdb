"""Real clients reach a real nginx through the gateway, and get what they get without it."""

import http.client
import random
import re
import subprocess

import pytest

from harness import eventually, program, reserve_port
from harness.programs import serving

NGINX = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path scratch; proxy_temp_path scratch; fastcgi_temp_path scratch;
  uwsgi_temp_path scratch; scgi_temp_path scratch;
  client_max_body_size 8m; absolute_redirect off; keepalive_requests 200;
  server {
    listen %s;
    root site;
    location /compressed/ { alias site/; gzip on; gzip_types *; gzip_min_length 0; }
    location /uploads/ { dav_methods PUT DELETE; create_full_put_path on; }
    location /moved { return 301 /small; }
    location /empty { return 204; }
    location /broken { return 500 "broken"; }
  }
}
"""
FILES = {"small": b"hello\n", "nothing": b"", "large": random.Random(1).randbytes(3_000_000)}
PER_HOP = {"connection", "keep-alive", "date", "via"}


@pytest.fixture
def nginx(tmp_path):
    (tmp_path / "site").mkdir()
    for name, content in FILES.items():
        (tmp_path / "site" / name).write_bytes(content)
    reservation, address = reserve_port()
    (tmp_path / "nginx.conf").write_text(NGINX % address)
    with serving([program("nginx"), "-p", tmp_path, "-e", "stderr", "-c", "nginx.conf"], reservation):
        yield address


def curl(address, path, *options):
    result = subprocess.run([program("curl"), "-qsS", "--noproxy", "*", *options, f"http://{address}{path}",
                             "-w", "\n%{http_code} %{content_type}"], capture_output=True, timeout=30)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_curl_gets_the_same_bytes_and_statuses(nginx, serve):
    gateway = serve(nginx)
    for path, *options in [
        ("/small",), ("/nothing",), ("/large",), ("/missing",), ("/moved",), ("/moved", "-L"), ("/empty",),
        ("/broken",), ("/large", "-r", "1000-1999"), ("/large", "--http1.0"), ("/small", "-d", "a=b"),
        ("/compressed/large", "--compressed"), ("/compressed/large", "--compressed", "--http1.0"),
        ("/small", "--http2"),
    ]:
        assert curl(gateway.address, path, *options) == curl(nginx, path, *options), (path, options)


@pytest.mark.parametrize("options", [[], ["-H", "Transfer-Encoding: chunked"], ["-H", "Expect:"]],
                         ids=["with expect", "chunked", "without expect"])
def test_curl_uploads_arrive_whole(nginx, serve, tmp_path, options):
    gateway = serve(nginx)
    assert b"201" in curl(gateway.address, "/uploads/copy", "-T", tmp_path / "site/large", *options)
    assert (tmp_path / "site/uploads/copy").read_bytes() == FILES["large"]


def test_pythons_client_gets_the_same_replies_over_one_connection(nginx, serve):
    def session(address):
        connection, seen = http.client.HTTPConnection(address, timeout=30), []

        def ask(method, path, headers={}):
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            fields = sorted((k.lower(), v) for k, v in response.getheaders() if k.lower() not in PER_HOP)
            seen.append((response.status, response.reason, fields, response.read()))
            assert not response.will_close
            return response

        etag = ask("GET", "/small").getheader("ETag")
        assert ask("GET", "/small", {"If-None-Match": etag}).status == 304
        for path in ("/large", "/nothing", "/missing", "/moved", "/empty", "/broken"):
            ask("HEAD", path)
            ask("GET", path)
        ask("GET", "/compressed/large", {"Accept-Encoding": "gzip"})
        connection.close()
        return seen

    assert session(serve(nginx).address) == session(nginx)


@pytest.mark.threads
def test_wrk_meets_no_error(nginx, serve):
    gateway = serve(nginx, workers=4)
    report = subprocess.run([program("wrk"), "-t1", "-c64", "-d2s", "--timeout=10s",
                             f"http://{gateway.address}/small"], capture_output=True, text=True).stdout
    completed = int(re.search(r"(\d+) requests in", report)[1])
    assert completed > 64 and "Non-2xx" not in report and "Socket errors" not in report, report
    eventually(lambda: gateway.route()["useful"] >= completed)
