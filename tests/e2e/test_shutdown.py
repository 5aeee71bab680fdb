"""Draining on SIGTERM, and handing the port to a new process."""

import pytest

from harness import Client, Gate, Load, Stopwatch, chunk, command, eventually, holds_for, reply, reserve_port


def refuses_connections(address):
    try:
        Client(address).close()
    except ConnectionError:
        return True
    return False


@pytest.fixture
def fixed_ports():
    """The keys for a gateway whose successor can name the same ports."""
    (first, listen), (second, admin) = reserve_port(), reserve_port()
    with first, second:
        yield {"listen": listen, "admin": admin}


def test_readiness_fails_first_while_callers_are_still_served(upstream, serve):
    gateway = serve(upstream(), drain={"delay": "2s"})
    gateway.terminate()
    eventually(lambda: gateway.admin("GET", "/readyz").status == 503)
    assert gateway.admin("GET", "/healthz").status == 200 and gateway.status()["draining"]
    assert gateway.get().outcome == "200"
    gateway.wait_for_exit()


@pytest.mark.threads
def test_work_under_way_and_in_the_queue_finishes(upstream, serve):
    gate = Gate()
    service = upstream(gate)
    gateway = serve(service, workers=4, service={"concurrency": {"max": 2}})
    clients = [gateway.begin("POST", body="body") for _ in range(6)]
    gateway.wait_for_queue(4)
    gateway.terminate()
    eventually(lambda: refuses_connections(gateway.address))
    assert gateway.admin("GET", "/readyz").status == 503
    gate.open()
    for client in clients:
        response = client.response()
        assert (response.outcome, response["Connection"]) == ("200", "close")
        client.close()
    gateway.wait_for_exit()


def test_idle_connections_do_not_hold_up_the_exit(upstream, serve):
    gateway = serve(upstream(), drain={"grace": "60s"})
    client = gateway.connect()
    client.get()
    gateway.stop()
    assert client.closed_by_peer()


def test_the_exit_waits_for_a_last_reply_that_the_kernel_still_holds(upstream, serve):
    gateway = serve(upstream(reply(body=bytes(1_000_000))))
    client = gateway.begin(headers={"Connection": "close"})
    eventually(lambda: gateway.route()["useful"] == 1)
    gateway.terminate()
    holds_for(0.5, lambda: gateway.process.poll() is None)
    assert len(client.response().body) == 1_000_000
    client.close()
    gateway.wait_for_exit()


def test_a_stream_gets_the_grace_time_and_no_more(upstream, serve):
    gateway = serve(upstream(lambda exchange: exchange.begin_chunks()), drain={"grace": "1s"})
    client = gateway.begin()
    client.read_head()
    watch = Stopwatch()
    gateway.stop()
    assert watch.seconds > 0.95
    assert chunk("") not in client.read_to_end()


def test_a_busy_port_is_an_error_that_names_it(upstream, serve, fixed_ports):
    gateway = serve(upstream(), **fixed_ports)
    gateway.write(gateway.config | {"admin": None})
    result = command("run", gateway.file)
    assert result.returncode != 0 and gateway.address in result.stderr
    assert gateway.get().outcome == "200"


@pytest.mark.threads
def test_new_processes_take_over_with_no_request_refused(upstream, serve, launch, fixed_ports):
    gateway = serve(upstream(), **fixed_ports)
    with (Load(gateway.address, method="POST") as kept,
          Load(gateway.address, method="POST", keep_alive=False) as fresh):
        for workers in (4, 1, 2):
            fresh.wait_for_more(50)
            successor = launch(gateway.config | {"workers": workers}, arguments=["--takeover"])
            gateway.wait_for_exit()
            gateway = successor
        fresh.wait_for_more(50)
    assert set(kept.outcomes) == set(fresh.outcomes) == {"200"}
    assert gateway.route()["requests"] >= 50


def test_the_old_process_finishes_its_work_after_a_takeover(upstream, serve, launch, fixed_ports):
    gate = Gate()
    service = upstream(gate)
    old = serve(service, **fixed_ports)
    client = old.begin()
    service.wait_for(1)
    service.handler = reply()
    assert launch(old.config, arguments=["--takeover"]).get().outcome == "200"
    gate.open()
    assert client.response().outcome == "200"
    client.close()
    old.wait_for_exit()


def test_a_successor_that_cannot_start_leaves_the_old_process_serving(upstream, serve, fixed_ports, tmp_path):
    gateway = serve(upstream(), **fixed_ports)
    gateway.write(gateway.config | {"store": str(tmp_path / "no/such/folder.db")})
    assert command("run", "--takeover", gateway.file).returncode != 0
    holds_for(0.3, lambda: gateway.get().outcome == "200" and not gateway.status()["draining"])
