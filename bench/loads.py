"""The programs that send as fast as they are answered, and what they counted."""

import json
import re
import subprocess
from dataclasses import dataclass
from functools import partial

from processes import Invalid, cores, pinned
from proxies import CIPHER, Site, program

STREAMS = 16  # on each connection of HTTP/2, so that as many requests are in flight

REPORT = """
function done(summary)
  local e = summary.errors
  print(string.format("[%d, %d, %d, %d]", summary.requests, summary.bytes, e.status,
                      e.connect + e.read + e.write + e.timeout))
end
"""
IN_TURN = """
local paths, tenants, requests, turn = {%s}, %d, {}, 0
function init()
  for n = 1, math.max(#paths, tenants) do
    if tenants > 0 then wrk.headers["X-Tenant"] = "customer-" .. n end
    requests[n] = wrk.format(nil, paths[(n - 1) %% #paths + 1])
  end
end
function request() turn = turn %% #requests + 1; return requests[turn] end
"""


@dataclass(frozen=True)
class Counts:
    replies: int
    bytes: int
    error_statuses: int
    socket_errors: int


def output_of(command: list[str], seconds: int) -> str:
    return subprocess.run(pinned(cores()[1], command), capture_output=True, text=True, check=True,
                          timeout=seconds + 30).stdout


def number_in(output: str, pattern: str) -> int:
    """Zero if the line is absent."""
    return int(next(iter(re.findall(pattern, output)), 0))


def wrk(site: Site, seconds: int) -> Counts:
    workload = site.workload
    script = REPORT + "".join(f"wrk.headers[{json.dumps(name)}] = {json.dumps(value)}\n"
                              for name, value in workload.fields)
    if workload.request_bytes is not None:
        script += f'wrk.method, wrk.body = "POST", string.rep("x", {workload.request_bytes})\n'
    if len(workload.paths) > 1 or workload.tenants:
        script += IN_TURN % (", ".join(map(json.dumps, workload.paths)), workload.tenants)
    output = output_of([program("wrk"), "-t1", f"-c{workload.connections}", f"-d{seconds}s", "--timeout=10s",
                        "-s", site.write("load.lua", script), site.url + workload.paths[0]], seconds)
    return Counts(*json.loads(output.splitlines()[-1]))


def h2load(site: Site, seconds: int) -> Counts:
    protocols, connections = site.protocols, site.workload.connections
    shape = ([f"-c{connections // STREAMS}", f"-m{STREAMS}"] if protocols.http2_in
             else ["--h1", f"-c{connections}"])
    output = output_of([program("h2load"), f"-D{seconds}", *shape, site.url], seconds)
    protocol = ("h2" if protocols.tls_in else "h2c") if protocols.http2_in else "http/1.1"
    if f"protocol: {protocol}\n" not in output or protocols.tls_in and f"Cipher: {CIPHER}" not in output:
        raise Invalid(f"another protocol or cipher was agreed: {output}")
    count = partial(number_in, output)
    return Counts(count(r"(\d+) done"), count(r"\((\d+)\) total"),
                  sum(count(rf"(\d+) {n}xx") for n in (3, 4, 5)), count(r"(\d+) errored"))


def ab(site: Site, seconds: int) -> Counts:
    """A connection, with a full handshake, for each request."""
    count = partial(number_in, output_of(
        [program("ab"), "-q", f"-t{seconds}", f"-c{site.workload.connections}", site.url + "/"], seconds))
    return Counts(count(r"Complete requests: +(\d+)"), count(r"Total transferred: +(\d+)"),
                  count(r"Non-2xx responses: +(\d+)"), count(r"Failed requests: +(\d+)"))
