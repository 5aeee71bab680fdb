#!/usr/bin/env python3
"""A toy bank: three instances of accounts, one of cards, and one of transfers, which depends on accounts."""

import argparse
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Reply = tuple[int, dict[str, object]]


class Bank:
    def __init__(self) -> None:
        self.balances = {"alice": 1200, "bob": 340, "carol": 75}
        self.accounts_up = True
        self.lock = threading.Lock()

    def accounts(self, customer: str, _: bytes) -> Reply:
        if not self.accounts_up:
            return 503, {"error": "the accounts database is down"}
        return 200, {"customer": customer, "balance": self.balances[customer]}

    def cards(self, customer: str, _: bytes) -> Reply:
        return 200, {"customer": customer, "cards": ["debit"]}

    def transfers(self, customer: str, body: bytes) -> Reply:
        if not self.accounts_up:
            return 503, {"error": "accounts cannot be reached, so no money was moved"}
        try:
            order = json.loads(body)
        except ValueError:
            order = None
        match order:
            case {"to": str(to), "amount": int(amount)} if to in self.balances and amount > 0:
                if amount > self.balances[customer]:
                    return 422, {"error": "not enough money"}
                self.balances[customer] -= amount
                self.balances[to] += amount
                return 201, {"moved": amount}
        return 400, {"error": 'expected a body like {"to": "bob", "amount": 10}'}


def start(bank: Bank, service: str, port: int) -> int:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            customer = self.headers.get("Authorization", "").removeprefix("Bearer ")
            status, reply = 401, {"error": "send Authorization: Bearer alice, bob or carol"}
            if customer in bank.balances:
                with bank.lock:
                    status, reply = getattr(bank, service)(customer, body)
            text = json.dumps(reply).encode() + b"\n"
            self.send_response_only(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

    setattr(Handler, "do_POST" if service == "transfers" else "do_GET", Handler.answer)
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--any-ports", action="store_true", help="use free ports rather than 9001 to 9005")
    any_ports = parser.parse_args().any_ports
    bank = Bank()
    for port, name in enumerate(["ACCOUNTS_1", "ACCOUNTS_2", "ACCOUNTS_3", "CARDS", "TRANSFERS"], 9001):
        service = name.partition("_")[0].lower()
        print(f"{name}=127.0.0.1:{start(bank, service, 0 if any_ports else port)}")
    print("Press Enter to break or mend accounts, and Ctrl-D to stop.", flush=True)
    for _ in sys.stdin:
        bank.accounts_up = not bank.accounts_up
        print(f"accounts is {'up' if bank.accounts_up else 'down'}", flush=True)


if __name__ == "__main__":
    main()
