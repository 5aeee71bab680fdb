"""`stopbank simulate`."""

import json
import re
from html.parser import HTMLParser

import pytest

from harness import command

FILE = """\
listen: 127.0.0.1:0
tenant: {header: X-Tenant}
upstreams:
  service: {endpoints: [127.0.0.1:9]}
routes:
  - {path: /api, upstream: service, deadline: 1s}
"""

# The service completes 200 a second.
CALM = """\
duration: 30s
services:
  service: {instances: 2, workers: 4, latency: 40ms}
traffic:
  - route: /api
    rate: 100/s
"""
FLOOD = CALM + "  - {route: /api, tenant: noisy, rate: 0/s, changes: [{at: 5s, for: 20s, rate: 500/s}]}\n"


@pytest.fixture
def simulate(tmp_path):
    def run(scenario, *options, file=FILE):
        (tmp_path / "stopbank.yaml").write_text(file)
        (tmp_path / "scenario.yaml").write_bytes(scenario.encode())
        return command("simulate", "stopbank.yaml", "scenario.yaml", *options, cwd=tmp_path)
    return run


@pytest.fixture
def forecast(simulate):
    def run(scenario, *options, **more):
        result = simulate(scenario, "--json", *options, **more)
        assert result.returncode in (0, 1), result.stderr
        answer = json.loads(result.stdout)
        assert result.returncode == (0 if answer["objectives_met"] else 1)
        for side in (answer["protected"], answer["unprotected"]):
            assert side["offered"] == sum(side[end] for end in ("useful", "refused", "unanswered", "failed"))
            assert side["offered"] == sum(step["offered"] for step in side["timeline"])
        return answer
    return run


def useful_rate(side, start, end):
    return sum(step["useful"] for step in side["timeline"] if start <= step["at_s"] < end) / (end - start)


def test_a_flood_is_shed_and_a_plain_proxy_collapses(forecast):
    answer = forecast(FLOOD)
    protected, plain = answer["protected"], answer["unprotected"]
    assert protected["offered"] == plain["offered"] == pytest.approx(13000, rel=0.03)
    assert useful_rate(protected, 10, 25) == pytest.approx(200, rel=0.1)
    assert useful_rate(plain, 10, 25) == 0 and plain["refused"] == 0
    assert protected["traffic"][0]["useful_share"] > 0.8 > 0.3 > protected["traffic"][1]["useful_share"]


def test_a_seed_repeats_a_run(forecast):
    from_windows = "\ufeff" + FLOOD.replace("\n", "\r\n")
    assert forecast(FLOOD) == forecast(from_windows, "--seed", 1)
    assert forecast(FLOOD)["protected"] != forecast(FLOOD, "--seed", 2)["protected"]


@pytest.mark.parametrize("objective, met", [
    ("{useful: 99%}", False),
    ("{useful: 100%, for: 4s}", True),
    ("{useful: 50%, for: 4s, within: 20ms}", False),
    ("{useful: 10%, tenant: noisy}", True),
    ("{useful: 50%, tenant: noisy, route: /api}", False),
    ("{useful: 1%, tenant: noisy, at: 26s}", False),
    ("{p99: 1s}", True),
    ("{p99: 50ms}", False),
])
def test_an_objective_decides_the_exit_status(simulate, objective, met):
    result = simulate(f"{FLOOD}objectives: [{objective}]")
    assert result.returncode == (0 if met else 1), result.stderr
    assert ("Every objective is met" if met else "An objective is missed") in result.stdout


def test_a_routes_own_objective_applies_unless_the_scenario_has_some(forecast):
    file = FILE.replace("deadline: 1s", "deadline: 1s, objective: {useful: 99%, within: 500ms}")
    scenarios = (CALM, FLOOD, FLOOD + "objectives: []")
    assert [forecast(scenario, file=file)["objectives_met"] for scenario in scenarios] == [True, False, True]


def test_faults_overlap_and_end(forecast):
    plain = forecast(CALM + """\
faults:
  - {at: 5s, for: 15s, service: service, errors: 50%}
  - {at: 10s, for: 5s, service: service, state: down}
  - {at: 25s, service: service, instance: 2, state: down}
""")["unprotected"]
    rates = [useful_rate(plain, start, start + 4) for start in range(0, 30, 5)]
    assert rates == pytest.approx([100, 50, 0, 50, 100, 100], rel=0.2)


def test_instances_come_after_the_autoscalers_delay(forecast):
    scenario = FLOOD.replace("40ms}", "40ms, autoscale: {max_instances: 4, delay: 5s}}").replace("20s", "25s")
    protected = forecast(scenario)["protected"]
    assert useful_rate(protected, 7, 10) < 220 and 340 < useful_rate(protected, 22, 29) < 420


def test_each_replica_has_its_own_limits(forecast):
    file = FILE.replace("deadline: 1s", "rate_limit: 20/s")
    rates = [useful_rate(forecast(f"{CALM}replicas: {n}", file=file)["protected"], 5, 30) for n in (1, 3)]
    assert rates == pytest.approx([20, 60], rel=0.05)


@pytest.mark.parametrize("limit, rate", [
    ("rate_limit: {rate: 20/s, scope: fleet}", 20),
    ("concurrency: {max: 4, scope: fleet}", 100),
])
def test_a_fleet_shares_one_limit(forecast, limit, rate):
    file = FILE.replace("deadline: 1s", f"deadline: 1s, {limit}")
    file += "store: ${UNSET_DATABASE}\nfleet: {name: edge, replica: '${UNSET_NAME}'}\n"
    answer = forecast(CALM.replace("100/s", "400/s") + "replicas: 3", file=file)
    assert useful_rate(answer["protected"], 5, 29) == pytest.approx(rate, rel=0.05)


def jobs(forecast, settings, faults=""):
    """300 jobs a second for 10 s, so 1,000 are left waiting."""
    file = FILE.replace("deadline: 1s", f"deadline: 1s, {settings}") + "store: jobs.db\n"
    burst = "0/s\n    job: true\n    changes: [{at: 0s, for: 10s, rate: 300/s}]"
    protected = forecast(CALM.replace("100/s", burst) + faults, file=file)["protected"]
    return protected, protected["jobs"][0]


def test_a_backlog_of_jobs_agrees_with_the_arithmetic(forecast):
    protected, backlog = jobs(forecast, "jobs: {}")
    assert protected["useful"] == protected["offered"] == protected["attempts"] == backlog["accepted"]
    assert backlog["most_waiting"] == pytest.approx(1000, rel=0.25)
    assert backlog["longest_wait_s"] == pytest.approx(5, rel=0.25)


@pytest.mark.parametrize("bound, figure, most", [
    ("start_within: 2s", "longest_wait_s", 2), ("max_bytes: 300KB", "most_bytes", 300_000)])
def test_a_backlog_keeps_its_bound_by_refusing(forecast, bound, figure, most):
    protected, backlog = jobs(forecast, f"jobs: {{{bound}}}")
    assert most / 2 < backlog[figure] <= most
    assert protected["reasons"] == {"backlog_full": protected["offered"] - protected["useful"]}


def test_jobs_outlast_an_outage_and_are_counted_if_it_never_ends(forecast):
    outage = "faults: [{at: 2s, for: 5s, service: service, state: down}]"
    assert jobs(forecast, "jobs: {}, idempotent: true", outage)[0]["useful_share"] == 1
    protected, backlog = jobs(forecast, "jobs: {}, idempotent: true", outage.replace("for: 5s, ", ""))
    assert protected["unanswered"] == backlog["unfinished"] > 2000


def test_a_write_is_not_retried(forecast):
    flaky = CALM.replace("40ms", "40ms, errors: 10%")
    reads, writes = (forecast(f"{flaky}    method: {method}\n")["protected"] for method in ("GET", "POST"))
    assert reads["useful_share"] > 0.99 and writes["attempts"] == writes["offered"]


def test_a_swamped_service_is_not_waited_for(forecast):
    scenario = FLOOD.replace("40ms", "1d, contention: 100%")
    assert forecast(scenario)["unprotected"]["useful"] == 0


def test_it_needs_no_secrets_and_says_what_it_leaves_out(forecast, simulate):
    file = """\
listen: {address: ":8443", tls: {cert: absent.pem, key: absent.key}}
admin: {address: ":9901", token: "${UNSET_TOKEN}"}
store: ${UNSET_DATABASE}
upstreams:
  service:
    discovery: {consul: {service: a, token: "${file:absent}", ca_file: absent.pem}}
  other: {endpoints: ["${UNSET_ENDPOINT}"]}
routes:
  - path: /api
    upstream: service
    request_headers: {set: {Authorization: "Bearer ${UNSET_KEY}"}}
    fallback: {static: {body: none}}
"""
    answer = forecast(CALM, file=file)
    assert answer["protected"]["useful_share"] == 1
    assert [note.split(":")[0] for note in answer["not_modelled"]] == [
        "listen.tls", "upstreams.service.discovery", "routes[0].fallback"]
    result = simulate(CALM, file=file + "    deadline: ${UNSET_DEADLINE}\n")
    assert result.returncode == 2
    assert re.fullmatch(r"stopbank.yaml:13:15: .*UNSET_DEADLINE.*\n", result.stderr)


@pytest.mark.parametrize("scenario, place, advice", [
    (CALM.replace("workers", "wrokers"), "3:27: services.service.wrokers", 'did you mean "workers"'),
    (CALM.replace("  service:", "  servise:"), "3:3: services.servise", 'did you mean "service"'),
    (CALM.replace("/api", "/apj"), "5:12: traffic[0].route", 'did you mean "/api"'),
    (CALM.replace("100/s", "100"), "6:11: traffic[0].rate", "100/s"),
    (CALM.replace("duration: 30s\n", ""), "1:1", '"duration" is missing'),
    (CALM + "faults: [{at: 1m, service: service, state: down}]", "7:15: faults[0].at", "30 s"),
    (CALM + "faults: [{at: 1s, service: service}]", "7:10: faults[0]", "changes nothing"),
    (CALM + "faults: [{at: 1s, service: service, instance: 3, state: hung}]", "7:47: faults[0]", "1 to 2"),
    (CALM + "objectives: [{tenant: acme, useful: 99%}]", "7:15: objectives[0].tenant", "matches nothing"),
    (CALM + "objectives: [{within: 1s}]", "7:14: objectives[0]", "useful: 99%"),
    (CALM + "    job: true", "7:10: traffic[0].job", "add jobs to the route"),
    ("", "1:1", "needs duration, services and traffic"),
    (CALM.replace("rate: 100/s", "rate 100/s\n    cost: 2"), "6:5", "put a colon"),
    (CALM.replace("30s", "7d"), "4:1: traffic", "60,480,000 requests"),
    (CALM.replace("100/s", "1500000/s"), "4:1: traffic", "waiting at once"),
], ids=lambda value: value if ":" in value and "\n" not in value else "")
def test_a_mistake_is_reported_once_with_its_place_and_fix(simulate, scenario, place, advice):
    result = simulate(scenario)
    [fault] = result.stderr.splitlines()
    assert result.returncode == 2 and fault.startswith(f"scenario.yaml:{place}") and advice in fault


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_keeps_names_as_text(forecast, tmp_path):
    name = '</td><script>alert("é")</script>&amp;'
    answer = forecast(FLOOD.replace("noisy", json.dumps(name)), "--report", "report.html")
    page = Page((tmp_path / "report.html").read_text())
    assert answer["protected"]["traffic"][1]["tenant"] == name and name in page.text
    assert page.tags.count("svg") == 7 and "script" not in page.tags and not page.attributes & {"src", "href"}
    assert f"{answer['protected']['useful']:,}" in page.text


@pytest.mark.parametrize("report, cause", [("scenario.yaml", "overwrite"), ("absent/a.html", "No such file")])
def test_a_report_that_cannot_be_written_harms_nothing(simulate, tmp_path, report, cause):
    result = simulate(CALM, "--report", report)
    assert result.returncode == 2 and cause in result.stderr
    assert (tmp_path / "scenario.yaml").read_text() == CALM
