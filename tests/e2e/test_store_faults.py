"""Keyed writes and jobs while the store fails."""

import os
import subprocess

import pytest

from harness import ROOT, Gate, eventually, reply
from harness.relay import Relay
from test_jobs import accepted, reaches, submit
from test_keyed_writes import pay, settled


@pytest.fixture
def linked(serve, upstream, postgres):
    """A gateway whose link to PostgreSQL can be broken, and the URL that goes round that link."""
    relay, store = Relay(postgres.address), postgres.new_store()

    def start(handler=reply()):
        ledger = upstream(handler)
        gateway = serve(ledger, store=store.replace(postgres.address, relay.address),
                        route={"idempotency": {"shared": True}, "jobs": {}})
        started.append(gateway)
        return gateway, ledger, relay, store

    started = []
    yield start
    for gateway in started:
        gateway.finish()
    relay.close()


@pytest.mark.parametrize("committed", [False, True])
def test_a_claim_in_doubt_is_not_forwarded_and_frees_its_key(linked, committed):
    gateway, ledger, relay, _ = linked()
    relay.break_at_commit("INSERT INTO stopbank_keys", committed)
    assert pay(gateway).outcome == "503 store_unavailable" and ledger.count == 0
    eventually(lambda: pay(gateway).status == 200)
    assert ledger.count == 1


@pytest.mark.parametrize("committed", [False, True])
def test_a_result_in_doubt_is_delivered_and_stored(linked, committed):
    gateway, ledger, relay, _ = linked()
    relay.break_at_commit("UPDATE stopbank_keys", committed)
    assert pay(gateway).status == 200 and relay.sprung.is_set()
    eventually(lambda: pay(gateway)["Idempotent-Replayed"] == "true")
    assert ledger.count == 1


@pytest.mark.parametrize("committed", [False, True])
def test_a_submission_in_doubt_says_so_and_its_key_settles_it(linked, committed):
    gateway, ledger, relay, _ = linked()
    relay.break_at_commit("INSERT INTO stopbank_jobs", committed)
    doubt = submit(gateway, **{"Idempotency-Key": "k"})
    assert doubt.outcome == "502 outcome_unknown"
    url = eventually(lambda: submit(gateway, **{"Idempotency-Key": "k"})["Location"])
    reaches(gateway, url, "succeeded")
    assert ledger.count == 1 and (committed or url != doubt["Location"])


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("step", ["repeatable = $5", "SET state = 'running'", "reply = $8"])
def test_a_job_runs_once_whichever_of_its_commits_is_in_doubt(linked, step, committed):
    gateway, ledger, relay, _ = linked()
    relay.break_at_commit(step, committed)
    url = accepted(gateway)
    eventually(relay.sprung.is_set)
    eventually(lambda: gateway.get(url).json.get("state") == "succeeded")
    assert gateway.get(url).json["attempts"] == ledger.count == 1
    eventually(lambda: gateway.status()["jobs"]["/"]["depth"] == 0)


def test_a_gateway_that_was_given_up_for_dead_still_records_the_truth(linked, launch):
    gate = Gate()
    gateway, ledger, relay, store = linked(gate)
    watcher = launch(gateway.config | {"store": store})
    watcher.config["routes"] = [{"path": "/", "upstream": "service", "idempotency": {"shared": True}},
                                {"path": "/other", "upstream": "service", "jobs": {}}]
    watcher.reload()
    url = accepted(gateway)
    caller = gateway.begin("POST", "/", {"Idempotency-Key": "k"}, "pay")
    ledger.wait_for(2)
    relay.cut_off()
    assert pay(gateway, key="new").outcome == submit(gateway).outcome == "503 store_unavailable"
    assert gateway.get(url).outcome == "503 store_unavailable" and gateway.metric("stopbank_store_up") == 0
    reaches(watcher, url, "unknown")
    assert settled(watcher).outcome == "409 outcome_unknown"
    gate.open()
    assert caller.response().status == 200
    relay.cut = False
    reaches(watcher, url, "succeeded")
    eventually(lambda: pay(watcher).status == 200)
    eventually(lambda: watcher.metric("stopbank_jobs_unknown") == watcher.metric("stopbank_jobs_depth") == 0)
    assert ledger.count == 2


@pytest.mark.parametrize("drill", ["kills --store sqlite --kills 8",
                                   "kills --store postgres --kills 8 --gateways 3 --restarts 1",
                                   "full-disk --store sqlite", "full-disk --store postgres"])
def test_the_ledger_balances(drill):
    if drill.startswith("full-disk") and os.geteuid() != 0:
        pytest.skip("only root can mount a small disk")
    result = subprocess.run([ROOT / "bench/durable", *drill.split()], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
