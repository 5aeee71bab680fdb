"""Durable jobs. The upstream's own list of requests is the judge."""

import json
from pathlib import Path

import pytest

from harness import Gate, at_once, command, eventually, holds_for, reply, slow, sql

ONE_AT_A_TIME = {"concurrency": {"max": 1}}


def submit(gateway, body="work", target="/", **headers):
    return gateway.post(target, {"Prefer": "respond-async"} | headers, body)


def accepted(gateway, *request, **headers):
    answer = submit(gateway, *request, **headers)
    assert answer.status == 202, answer
    return answer["Location"]


def reaches(gateway, url, state, **headers):
    return eventually(lambda: (job := gateway.get(url, headers).json)["state"] == state and job)


def jobs(gateway, *words):
    return command("jobs", *words, "--admin", gateway.admin_address)


@pytest.fixture
def queue(serve, upstream, store):
    def start(handler=reply(), route=None, service=None, top=None, **settings):
        ledger = upstream(handler)
        route = {"jobs": {"backoff": "10ms"} | settings} | (route or {})
        return serve(ledger, store=store, route=route, service=service, **top or {}), ledger
    return start


@pytest.mark.threads
def test_a_job_is_accepted_delivered_and_gives_its_result(queue):
    gate = Gate(reply(201, "done", {"X-Export": "7"}))
    gateway, ledger = queue(gate, route={"add_prefix": "/v1", "response_headers": {"set": {"X-Cors": "*"}}})
    answer = submit(gateway, "work", "/a?b", **{"Prefer": "wait=1, Respond-Async", "X-Timeout-Ms": 5000})
    url = answer["Location"]
    assert (answer.status, answer["Preference-Applied"], answer.json["url"]) == (202, "respond-async", url)
    reaches(gateway, url, "running")
    assert gateway.get(url + "/result").status == 404
    gate.open()
    job = reaches(gateway, url, "succeeded")
    assert (job["attempts"], job["result"]["body"], job["result"]["headers"]["x-export"]) == (1, "done", "7")
    result = gateway.get(job["result"]["url"])
    assert (result.status, result.text) == (201, "done")
    assert (result["X-Cors"], result["Cache-Control"]) == ("*", "no-store")
    [sent] = ledger.requests
    assert (sent.target, sent.text, sent["Prefer"]) == ("/v1/a?b", "work", "wait=1")
    assert sent["X-Forwarded-For"] == "127.0.0.1"
    assert int(sent["X-Timeout-Ms"]) > 5000 and sent["Idempotency-Key"] not in url
    assert gateway.post().status == 201


def test_only_its_owner_finds_a_job(queue):
    gateway, _ = queue(per=["X-Customer"])
    assert submit(gateway).outcome == "400 bad_request"
    url = accepted(gateway, **{"X-Customer": "ann"})
    reaches(gateway, url, "succeeded", **{"X-Customer": "ann"})
    assert {gateway.get(path, {"X-Customer": who}).status
            for path in (url, url + "/result") for who in ("bob", None)} == {404}
    assert {gateway.get(path, {"X-Customer": "ann"}).status
            for path in (url[:-1], url[:-2], url + "zz", url + "/x", "/.stopbank/jobs/")} == {404}


@pytest.mark.threads
def test_with_a_key_a_repeated_submission_is_the_same_job(queue, launch):
    one, ledger = queue()
    two, key = launch(one.config), {"Idempotency-Key": '"k"'}
    [url] = set(at_once(8, lambda n: accepted([one, two][n % 2], **key)))
    reaches(two, url, "succeeded")
    assert submit(one, "other work", **key).outcome == "422 key_reused"
    assert submit(one, Authorization="someone else", **key).outcome == "422 key_reused"
    assert [request["Idempotency-Key"] for request in ledger.requests] == ['"k"']


def test_an_outage_and_a_restart_cost_no_job_and_no_attempt(queue, launch):
    breaker = {"window": 2, "min_calls": 2, "open_for": "200ms"}
    gateway, ledger = queue(attempts=1, service={"breaker": breaker})
    ledger.stop()
    urls = [accepted(gateway, str(number)) for number in range(20)]
    eventually(lambda: gateway.metric("stopbank_breaker_openings_total") > 0)
    eventually(lambda: gateway.metric("stopbank_jobs_depth") == 20)
    assert gateway.metric("stopbank_jobs_bytes") > 0
    gateway.stop()  # a kill could catch a probe, and leave its job unknown
    ledger.start()
    gateway = launch(gateway.config)
    assert {reaches(gateway, url, "succeeded")["attempts"] for url in urls} == {1}
    assert sorted(int(request.text) for request in ledger.requests) == list(range(20))
    eventually(lambda: gateway.metric("stopbank_jobs_depth") == gateway.metric("stopbank_jobs_bytes") == 0)


@pytest.mark.parametrize("deduplicates", [False, True])
def test_a_crash_repeats_a_sent_job_only_if_that_is_safe(queue, launch, deduplicates):
    gateway, ledger = queue(Gate(), service=ONE_AT_A_TIME, route={"upstream_deduplicates": deduplicates})
    sent = accepted(gateway, "sent")
    ledger.wait_for(1)
    waiting = accepted(gateway, "waiting")
    eventually(lambda: gateway.upstream()["queue"]["depth"] == 1)
    gateway.kill()
    ledger.handler = reply()
    gateway = launch(gateway.config)
    reaches(gateway, waiting, "succeeded")
    reaches(gateway, sent, "succeeded" if deduplicates else "unknown")
    keys = [request["Idempotency-Key"] for request in ledger.requests if request.text == "sent"]
    assert keys == keys[:1] * (2 if deduplicates else 1)


def test_which_failures_are_tried_again(serve, upstream, store):
    ledger = upstream(lambda exchange: exchange.reply(int(exchange.request.text)))
    gateway = serve(ledger, store=store, service={"unprocessed": [429], "breaker": "off"},
                    route={"jobs": {"attempts": 3, "backoff": "10ms"}},
                    routes=[{"path": "/once"}, {"path": "/again", "idempotent": True}])
    cases = {("/once", "503"): 1, ("/once", "429"): 3, ("/again", "500"): 3, ("/again", "400"): 1}
    urls = {case: accepted(gateway, case[1], case[0]) for case in cases}
    for case, attempts in cases.items():
        job = reaches(gateway, urls[case], "failed")
        assert (job["attempts"], job["result"]["status"]) == (attempts, int(case[1]))
        assert [(request.target, request.text) for request in ledger.requests].count(case) == attempts


def test_a_late_answer_ends_the_job(queue):
    gateway, ledger = queue(slow(2, reply(200, "late")), route={"deadline": "1500ms"})
    assert reaches(gateway, accepted(gateway), "succeeded")["result"]["body"] == "late" and ledger.count == 1


def test_an_operator_lists_retries_and_cancels(queue):
    gateway, ledger = queue(lambda exchange: exchange.reset(), service=ONE_AT_A_TIME)
    unknown = accepted(gateway, "first", "/?token=hunter2", Authorization="hunter2")
    reaches(gateway, unknown, "unknown")
    ledger.handler = gate = Gate()
    running = accepted(gateway, "second")
    ledger.wait_for(2)
    waiting = accepted(gateway, "third")
    listed = json.loads(jobs(gateway, "list", "--json").stdout)["jobs"]
    assert [job["state"] for job in listed] == ["unknown", "running", "queued"]
    shown = jobs(gateway, "list", "--state", "unknown", "--route", "/").stdout
    shown += jobs(gateway, "show", unknown).stdout
    assert shown.count(listed[0]["id"]) == 2 and "hunter2" not in shown + gateway.log
    assert "running" in jobs(gateway, "cancel", running).stderr
    assert jobs(gateway, "cancel", waiting).returncode == jobs(gateway, "retry", unknown).returncode == 0
    gate.open()
    reaches(gateway, unknown, "succeeded")
    assert jobs(gateway, "retry", unknown).returncode == jobs(gateway, "show", "nonsense").returncode == 1
    assert gateway.get(waiting).json["state"] == "cancelled"
    assert [request.text for request in ledger.requests] == ["first", "second", "first"]
    assert "DRAINS IN" in command("status", "--admin", gateway.admin_address).stdout


def test_a_job_expires_and_its_record_goes_later(queue):
    gateway, ledger = queue(expire_after="200ms", keep="1500ms")
    ledger.stop()
    url = accepted(gateway, **{"Idempotency-Key": "k"})
    reaches(gateway, url, "expired")
    eventually(lambda: gateway.get(url).status == 404)
    assert accepted(gateway, **{"Idempotency-Key": "k"}) != url


def test_credentials_are_erased_once_the_job_cannot_run(queue, store):
    gateway, ledger = queue(top={"tenant": {"header": "Authorization"}})
    reaches(gateway, accepted(gateway, Authorization="hunter2"), "succeeded")
    assert ledger.last["Authorization"] == "hunter2"
    assert sql(store, "SELECT count(request) FROM stopbank_jobs") == "0"
    if not store.startswith("postgres://"):
        files = list(Path(store).parent.glob("*.db*"))
        eventually(lambda: not any(b"hunter2" in file.read_bytes() for file in files))


def test_a_full_backlog_refuses_new_jobs_but_knows_its_own(queue):
    gateway, ledger = queue(max_bytes="5KiB")
    ledger.stop()
    assert submit(gateway, "x" * 6000).outcome == "413 body_too_large"
    url = accepted(gateway, "x" * 3000, **{"Idempotency-Key": "k"})
    refusal = submit(gateway, "x" * 3000)
    assert refusal.outcome == "503 backlog_full" and int(refusal["Retry-After"]) >= 1
    assert accepted(gateway, "x" * 3000, **{"Idempotency-Key": "k"}) == url
    ledger.start()
    eventually(lambda: submit(gateway, "x" * 3000).status == 202)


def test_a_wait_beyond_the_objective_is_refused(queue):
    gateway, ledger = queue(slow(0.05), service=ONE_AT_A_TIME, start_within="500ms")
    eventually(lambda: submit(gateway).outcome == "503 backlog_full")
    eventually(lambda: submit(gateway) and gateway.metric("stopbank_jobs_predicted_drain_seconds") > 0)
    ledger.handler = reply()
    eventually(lambda: submit(gateway).status == 202)


def test_one_tenants_flood_gets_no_other_refused(queue):
    gateway, _ = queue(slow(0.05), service=ONE_AT_A_TIME, start_within="2s",
                       top={"tenant": {"header": "X-Tenant"}})
    flood = {"X-Tenant": "flood"}
    for _ in range(80):
        submit(gateway, **flood)
    for tenant in "abc":
        eventually(lambda: submit(gateway, **flood).outcome == "503 backlog_full")
        accepted(gateway, **{"X-Tenant": tenant})


def test_large_jobs_behind_small_ones_are_not_all_taken_into_memory(queue, launch):
    gate = Gate()
    gateway, ledger = queue(gate, route={"max_body": "20MiB"})
    ledger.stop()
    for body in ["small"] + ["x" * 17_000_000] * 3:
        accepted(gateway, body)
    gateway.stop()  # a kill could catch a job as it is tried, and leave it unknown
    ledger.start()
    gateway = launch(gateway.config)

    def large():  # the small one may have fallen behind them while it was retried
        return sum(request.body != b"small" for request in ledger.requests)
    eventually(lambda: large() == 2)
    holds_for(0.5, lambda: large() == 2)
    gate.open()
    ledger.wait_for(4)


def test_the_access_log_does_not_give_a_job_away(queue, tmp_path):
    log = tmp_path / "access.log"
    gateway, _ = queue(top={"access_log": str(log)})
    url = accepted(gateway)
    for path in (url, url + "/result", "/" + url):
        gateway.get(path)
    eventually(lambda: log.read_text().count("\n") == 4)
    assert log.read_text().count(url[:-32] + "...") == 3 and url[-32:-24] not in log.read_text()


def test_tenants_take_turns_and_urgent_jobs_go_first_within_one(queue):
    gateway, ledger = queue(concurrency=1, route={"when_flag": {"paused": "refuse"}},
                            top={"tenant": {"header": "X-Tenant"}, "flags": {"paused": False}})
    ledger.handler = gate = Gate()
    accepted(gateway, "first")
    ledger.wait_for(1)
    for body in "a1", "a2", "a3", "a4", "b1", "b2", "a0":
        accepted(gateway, body, **{"X-Tenant": body[0], "Priority": "u=0" if body == "a0" else None})
    gateway.set_flag("paused", True)
    gate.open()
    holds_for(0.2, lambda: ledger.count == 1)
    gateway.set_flag("paused", False)
    ledger.wait_for(8)
    order = [request.text for request in ledger.requests[1:]]
    assert [body for body in order if body[0] == "a"] == ["a0", "a1", "a2", "a3", "a4"]
    assert set(order[:4]) == {"a0", "a1", "b1", "b2"}


def test_one_tenants_rate_limit_holds_up_no_other(queue):
    gateway, ledger = queue(route={"rate_limit": {"rate": "6/m", "per": "tenant"}},
                            top={"tenant": {"header": "X-Tenant"}})
    for tenant in "a" * 10 + "bcd":
        accepted(gateway, tenant, **{"X-Tenant": tenant})
    eventually(lambda: ledger.count >= 4, within=8)
    assert sorted(request.text for request in ledger.requests) == list("abcd")


def test_a_drain_finishes_what_was_sent_and_gives_back_the_rest(queue, launch):
    gate = Gate()
    gateway, ledger = queue(gate, service=ONE_AT_A_TIME)
    urls = [accepted(gateway, str(number)) for number in range(3)]
    ledger.wait_for(1)
    gateway.terminate()
    holds_for(0.2, lambda: gateway.process.poll() is None)
    gate.open()
    gateway.wait_for_exit()
    gateway = launch(gateway.config)
    assert all(reaches(gateway, url, "succeeded") for url in urls) and ledger.count == 3
