"""examples/bank does what its README says."""

import subprocess
import sys

import pytest

from harness import ROOT, eventually

EXAMPLE = ROOT / "examples/bank"


class Bank:
    def __init__(self, services, gateway):
        self._services, self.gateway = services, gateway

    def break_accounts(self):
        print(file=self._services.stdin, flush=True)
        assert self._services.stdout.readline() == "accounts is down\n"

    def get(self, customer, path):
        return self.gateway.get(path, {"Authorization": f"Bearer {customer}"})

    def balance(self, customer):
        response = self.get(customer, "/accounts")
        return response.outcome, response.json.get("balance")

    def transfer(self):
        order = '{"to": "bob", "amount": 200}'
        return self.gateway.post("/transfers", {"Authorization": "Bearer alice"}, order)


@pytest.fixture
def bank(launch):
    with subprocess.Popen([sys.executable, EXAMPLE / "services.py", "--any-ports"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as services:
        *addresses, _prompt = (services.stdout.readline().strip() for _ in range(6))
        env = dict(line.split("=") for line in addresses)
        yield Bank(services, launch((EXAMPLE / "stopbank.yaml").read_text(),
                                    env=env | {"BANK_LISTEN": "127.0.0.1:0", "BANK_ADMIN": "127.0.0.1:0"}))


def test_an_outage_gives_cached_balances_honest_transfer_errors_and_working_cards(bank):
    assert bank.transfer().outcome == "201"
    assert [bank.balance("alice"), bank.balance("bob")] == [("200", 1000), ("200", 540)]
    bank.break_accounts()
    assert [bank.balance("alice"), bank.balance("bob")] == [("200 cache", 1000), ("200 cache", 540)]
    assert bank.balance("carol") == ("503", None)
    response = bank.transfer()
    assert response.outcome == "503" and "no money was moved" in response.text

    eventually(lambda: bank.balance("carol") == ("503 breaker_open", None))
    eventually(lambda: bank.transfer().outcome == "503 breaker_open")
    assert bank.balance("alice") == ("200 cache", 1000)
    assert {bank.get("alice", "/cards").outcome for _ in range(10)} == {"200"}


def test_maintenance_serves_known_balances_and_pauses_transfers(bank):
    bank.balance("alice")
    bank.gateway.set_flag("accounts-maintenance", True)
    assert [bank.balance("alice"), bank.balance("bob")] == [("200 cache", 1200), ("503 maintenance", None)]
    response = bank.transfer()
    assert response.outcome == "503 maintenance" and "Transfers are paused" in response.text
    assert bank.get("alice", "/cards").outcome == "200"
    bank.gateway.set_flag("accounts-maintenance", False)
    assert bank.balance("alice") == ("200", 1200)
