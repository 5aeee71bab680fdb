"""Resident memory at rest, and for each idle connection."""

import contextlib
import http.client
import ssl
import time

from cases import HAPROXY, NGINX, STOPBANK, Contestant
from processes import Invalid, cores, new_site, resident_bytes, running
from proxies import MOST_CONNECTIONS, Protocols, Site, upstream

STORY = f"at rest, and with {MOST_CONNECTIONS:,} connections that have each made a request"
TARGET_AT_REST, TARGET_EACH = 20_000_000, 2000
TLS_CONNECTIONS = 2000


def used_connection(site: Site, context: ssl.SSLContext) -> http.client.HTTPConnection:
    connection = (http.client.HTTPSConnection("127.0.0.1", site.port, timeout=10, context=context)
                  if site.protocols.tls_in
                  else http.client.HTTPConnection("127.0.0.1", site.port, timeout=10))
    connection.request("GET", "/")
    response = connection.getresponse()
    if len(response.read()) != site.workload.reply_bytes or response.will_close:
        raise Invalid(f"a connection was not served and kept: status {response.status}")
    return connection


def measure(contestant: Contestant, protocols: Protocols, count: int) -> tuple[int, float]:
    """Bytes at rest, and for each connection. The kernel's memory is not counted."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with (new_site(protocols) as site, running(upstream(site), cores()[1], site.upstream_port),
          running(contestant.command(site), cores()[0], site.port) as pid, contextlib.ExitStack() as held):
        context.load_verify_locations(site.certificate())
        used_connection(site, context).close()
        time.sleep(2)
        at_rest = resident_bytes(pid)
        for _ in range(count):
            held.callback(used_connection(site, context).close)
        each = (resident_bytes(pid) - at_rest) / count
    return at_rest, each


def memory() -> bool:
    print(f"  {'':12}{'MB at rest':>12}{'bytes each':>12}{'with TLS':>12}")
    met = True
    for contestant in (STOPBANK, NGINX, HAPROXY):
        at_rest, each = measure(contestant, Protocols(), MOST_CONNECTIONS)
        _, each_with_tls = measure(contestant, Protocols(tls_in=True), TLS_CONNECTIONS)
        print(f"  {contestant.name:12}{at_rest / 1e6:12.1f}{each:12.0f}{each_with_tls:12.0f}")
        met &= contestant is not STOPBANK or at_rest < TARGET_AT_REST and each < TARGET_EACH
    print(f"  targets of {TARGET_AT_REST / 1e6:.0f} MB and {TARGET_EACH} bytes {'met' if met else 'MISSED'}")
    return met
