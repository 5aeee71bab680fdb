"""`stopbank plan`, and the warnings of `stopbank check`."""

import json
import math
import random
from fractions import Fraction

import pytest

from harness import ROOT, command

BURST = "queue --arrivals 1200/s --service 800/s --burst 60s"


def plan(line):
    result = command("plan", *line.split(), "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("line, expected, words", [
    (f"{BURST} --after 500/s --job-size 2KB --start-within 2s",
     '{"backlog_jobs":24000,"backlog_bytes":48000000,"tail_wait_s":30,"drain_s":80,"objective_met":false,'
     '"max_safe_backlog":1600}', ["24,000 jobs", "48 MB", "30 s", "80 s", "Missed", "1,600"]),
    ("pool --arrivals 500/s --latency 400ms --slots 100 --replicas 1",
     '{"mean_occupancy":200,"aggregate_slots":100,"sustainable":false}', ["200 calls", "Not sustainable"]),
    ("retries --layers 5 --attempts 3", '{"worst_case_attempts":243}', ["243"]),
    ("retries --layers 5 --attempts 3 --budget 20%",
     '{"worst_case_attempts":243,"budgeted_attempts":2.48832}', ["243", "2.488"]),
    ("deadline --total 1s --elapsed 250ms --reserve 150ms",
     '{"remaining_s":0.75,"dependency_s":0.6}', ["750 ms", "600 ms"]),
])
def test_worked_examples(line, expected, words):
    assert command("plan", *line.split(), "--json").stdout.strip() == expected
    working = command("plan", *line.split()).stdout
    assert all(word in working for word in words), working


@pytest.mark.parametrize("line, expected", [
    (f"{BURST} --after 800/s", {"drain_s": None, "backlog_bytes": None, "objective_met": None}),
    (f"{BURST} --after 0/s --start-within 30s", {"drain_s": 30, "objective_met": True}),
    ("queue --arrivals 5/s --service 8/s --burst 1m --after 8/s", {"backlog_jobs": 0, "drain_s": 0}),
    ("queue --arrivals 5/s --service 8/s --burst 1m --after 9/s --start-within 1h",
     {"drain_s": None, "objective_met": False}),
    ("queue --arrivals 0.4/s --service 6/m --burst 10s --start-within 30s",
     {"backlog_jobs": 3, "objective_met": True, "max_safe_backlog": 3}),
    ("queue --arrivals 1/s --service 100/s --burst 1s --start-within 290ms", {"max_safe_backlog": 29}),
    ("queue --arrivals 1000000000/s --service 1/s --burst 1d", {"backlog_jobs": 999_999_999 * 86400}),
    ("pool --arrivals 100/s --latency 290ms --slots 29", {"sustainable": False}),
    ("pool --arrivals 0/s --latency 1s --slots 1", {"wait_probability": 0, "tail_wait_s": 0}),
    ("pool --arrivals 1/s --latency 1ms --slots 1000000000 --replicas 1000000",
     {"aggregate_slots": 1e15, "wait_probability": 0}),
    ("retries --layers 100 --attempts 100", {"worst_case_attempts": 1e200}),
    ("retries --layers 3 --attempts 2 --budget 500%", {"budgeted_attempts": 8}),
    ("deadline --total 1s --elapsed 2s", {"remaining_s": 0, "dependency_s": 0}),
])
def test_edges(line, expected):
    answer = plan(line)
    assert {name: answer[name] for name in expected} == expected


def test_erlang_c_agrees_with_exact_fractions():
    draw = random.Random(1)
    for slots in (1, 2, 7, 60, 400):
        load = Fraction(draw.randrange(800 * slots, 1000 * slots), 1000)
        full = load ** slots / math.factorial(slots) * slots / (slots - load)
        chance = full / (full + sum(load ** k / math.factorial(k) for k in range(slots)))
        answer = plan(f"pool --arrivals {float(3 * load)}/s --latency 1s --slots {slots} --replicas 3")
        assert answer["wait_probability"] == pytest.approx(float(chance), rel=1e-9)
        tail = max(0, math.log(100 * chance)) / (slots - load)
        assert answer["tail_wait_s"] == pytest.approx(tail, rel=1e-9)


def test_a_huge_pool_approaches_the_halfin_whitt_limit():
    """With one square root of the load to spare, 22.3% wait."""
    answer = plan("pool --arrivals 900000000/s --latency 1s --slots 900030000")
    assert answer["wait_probability"] == pytest.approx(0.22336, abs=1e-4)


@pytest.mark.parametrize("line, named", [
    ("", "subcommand"),
    ("queue --arrivals 5/s --burst 1s", "--service"),
    ("queue --arrivals 5/s --service 0/s --burst 1s", "--service: \"0/s\" serves nothing"),
    ("queue --arrivals 5 --service 1/s --burst 1s", "--arrivals: \"5\" is ambiguous"),
    ("queue --arrivals 0/parsec --service 1/s --burst 1s", "is not a rate"),
    ("pool --arrivals 1,200/s --latency 1s --slots 1", "comma"),
    ("pool --arrivals 1/s --latency 1s --slots 0", "--slots"),
    ("retries --layers 2 --attempts 3 --budget 0.2", "% sign"),
    ("deadline --total=-1s", "negative"),
])
def test_a_bad_input_is_named(line, named):
    result = command("plan", *line.split())
    assert result.returncode == 2 and named in result.stderr and not result.stdout


def check(tmp_path, service="", route="deadline: 1s"):
    file = tmp_path / "stopbank.yaml"
    file.write_text(f"""\
listen: 127.0.0.1:0
budgets: {{quota: {{rate_limit: {{rate: 600/m, wait: true}}}}}}
upstreams:
  service: {{endpoints: [127.0.0.1:9], {service}}}
routes:
  - {{path: /, upstream: service, {route}}}
""")
    result = command("check", file)
    assert result.returncode == 0, result.stderr
    return result.stderr.replace(str(file), "FILE").splitlines()


@pytest.mark.parametrize("service, route, key, fix", [
    ("budgets: [quota], queue: {max_requests: 500}", "deadline: 2s", "queue.max_requests", "at most 20,"),
    ("concurrency: {max: 4}, queue: {max_requests: 9000}", "deadline: 1s", "max_requests", "at most 4000"),
    ("queue: {max_wait: 5s}", "deadline: 1s", "service.queue.max_wait", "shorten"),
    ("retry: {attempts: 5, base: 300ms, jitter: none}", "deadline: 1s", "service.retry", "attempts: 3"),
    ("retry: {base: 10ms}", "deadline: 1s, retry: {base: 5s}", "routes[0].retry", "attempts: 1"),
    ("", "deadline: 1s, reserve: 300ms, attempt_timeout: 800ms", "routes[0].attempt_timeout", "700 ms"),
    ("hedge: {after: 2s}", "deadline: 1s", "service.hedge.after", "shorten"),
    ("breaker: {slow_call: 2s}", "deadline: 1s", "service.breaker.slow_call", "shorten"),
    ("concurrency: {max: 4}", "concurrency: {max: 5}", "routes[0].concurrency.max", "lower"),
])
def test_check_warns_of_a_file_that_defeats_itself(tmp_path, service, route, key, fix):
    [warning] = check(tmp_path, service, route)
    assert warning.startswith("FILE:6:" if key.startswith("routes") else "FILE:4:")
    assert "warning: " in warning and f"{key}: " in warning and fix in warning


@pytest.mark.parametrize("service, route", [
    ("", "deadline: 1ms"),
    ("budgets: [quota], concurrency: {max: 1}", "deadline: 10ms"),
    ("budgets: [quota], queue: {max_requests: 20}", "deadline: 2s"),
    ("queue: {max_requests: 500}", "deadline: 1s, rate_limit: {rate: 1/s, burst: 500}"),
    ("retry: {attempts: 3, base: 300ms, jitter: none}", "deadline: 1s"),
])
def test_defaults_and_sound_settings_get_no_warning(tmp_path, service, route):
    assert check(tmp_path, service, route) == []


def test_no_example_gets_a_warning():
    results = [command("check", file) for file in ROOT.glob("examples/*/stopbank.yaml")]
    assert {(result.returncode, result.stderr) for result in results} == {(0, "")}
