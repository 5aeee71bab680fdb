"""Plays one case: the CPU that each contestant uses for a request, under as much load as it will take."""

import http.client
from functools import partial

from cases import Case, Contestant
from processes import Invalid, cores, cpu_seconds, new_site, running
from proxies import Site, upstream
from rounds import Figures, in_rounds, verdict

WARM_UP_SECONDS = 1


def status_of(site: Site, fields: dict[str, str]) -> int:
    connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=10)
    connection.request("GET", site.workload.paths[-1], headers=fields)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response.status


def measure(case: Case, site: Site, seconds: int, contestant: Contestant) -> Figures:
    site.log.unlink(missing_ok=True)
    serving = contestant.status == 200
    with running(contestant.command(site), cores()[:site.workload.workers], site.port,
                 site.log if case.logs else None) as pid:
        if site.workload.failing:
            status_of(site, {"X-Healthy": "yes"})
        case.load(site, WARM_UP_SECONDS)
        before = cpu_seconds(pid)
        counts = case.load(site, seconds)
        user, total = (end - start for start, end in zip(before, cpu_seconds(pid)))
        status = 200 if serving else status_of(site, {})
    replies = counts.replies
    if (not replies or counts.socket_errors or status != contestant.status
            or counts.error_statuses != (0 if serving else replies)
            or serving and counts.bytes < replies * site.workload.reply_bytes):
        raise Invalid(f"{contestant.name} owed {contestant.status}, but gave {counts}, then {status}")
    if case.logs and site.log.read_bytes().count(b"\n") < replies:
        raise Invalid(f"{contestant.name} did not log every request")
    if not total or case.user_target and not user:
        raise Invalid(f"{contestant.name} used too little CPU to measure: run for longer")
    return {"total µs": total / replies * 1e6, "user µs": user / replies * 1e6,
            "requests/s": replies / seconds}


def compare(case: Case, rounds: int, seconds: int) -> bool:
    with (new_site(case.protocols, case.workload) as site,
          running(upstream(site), cores()[1], site.upstream_port)):
        results = in_rounds([case.subject, *case.peers], rounds, partial(measure, case, site, seconds))
    met = True
    for peer in case.peers:
        targets = {"total": peer.total_target or case.total_target}
        if case.user_target and not peer.total_target:
            targets["user"] = case.user_target
        for kind, target in targets.items():
            met &= verdict(f"requests per {kind} CPU-second", f"{kind} µs", results[peer.name],
                           results[case.subject.name], peer.name, target)
    return met
