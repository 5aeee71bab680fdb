"""The command line."""

import json
import re

import pytest

from harness import command, reserve_port

GOOD = """\
listen: 127.0.0.1:0
upstreams:
  service:
    endpoints: [127.0.0.1:9]
routes:
  - path: /
    upstream: service
    deadline: 250 ms
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "stopbank.yaml"


def test_help_and_version():
    result = command("--help")
    assert result.returncode == 0
    assert all(name in result.stdout for name in ("run", "check", "demo", "status", "flags"))
    assert re.search(r"\d+\.\d+\.\d+", command("--version").stdout)


@pytest.mark.parametrize("arguments, named", [
    (["serve"], "serve"),
    (["run"], "--upstream"),
    (["run", "missing.yaml"], "missing.yaml"),
    (["check", "missing.yaml"], "missing.yaml"),
    (["run", "--listen", "127.0.0.1:99999", "--upstream", "127.0.0.1:9"], "99999"),
    (["run", "--listen", "127.0.0.1:0", "--upstream", "127.0.0.1:9", "--deadline", "5"], "ambiguous"),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
def test_a_mistake_on_the_command_line_is_named(arguments, named):
    result = command(*arguments)
    assert result.returncode == 2 and named in result.stderr


@pytest.mark.parametrize("text", [GOOD, "\ufeff" + GOOD.replace("\n", "\r\n")], ids=["plain", "from Windows"])
def test_check_accepts_a_good_file(file, text):
    file.write_bytes(text.encode())
    assert command("check", file).returncode == 0


@pytest.mark.parametrize("verb", ["check", "run"])
def test_every_fault_in_a_file_is_reported_with_its_place_and_fix(file, verb):
    file.write_text(GOOD.replace("250 ms", "250") + "    reserv: 10ms\nlisten: 127.0.0.1:0\n")
    result = command(verb, file)
    faults = dict(re.findall(rf"{re.escape(str(file))}:(\d+):\d+: (.*)", result.stderr))
    assert result.returncode == 2 and sorted(faults, key=int) == ["8", "9", "10"], result.stderr
    assert "250ms" in faults["8"] and "reserve" in faults["9"] and "listen" in faults["10"]


def test_run_needs_no_file(upstream, launch):
    endpoints = [upstream(), upstream()]
    gateway = launch(None, arguments=[
        "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--deadline", "3s",
        "--upstream", endpoints[0].address, "--upstream", endpoints[1].address])
    assert {gateway.get().outcome for _ in range(40)} == {"200"}
    assert all(2000 < int(endpoint.last["X-Timeout-Ms"]) <= 3000 for endpoint in endpoints)


def test_values_come_from_the_environment(upstream, launch):
    config = GOOD.replace("127.0.0.1:9", '"${ENDPOINT}"').replace("250 ms", "${UNSET_DEADLINE:-10s}")
    assert launch(config, env={"ENDPOINT": upstream().address}).get().outcome == "200"


def test_status_reads_a_running_gateway(upstream, serve):
    gateway = serve(upstream())
    assert re.search(r"/ +service +closed", command("status", "--admin", gateway.admin_address).stdout)
    assert json.loads(command("status", "--admin", gateway.admin_address, "--json").stdout)["ready"]


def test_status_names_the_address_that_it_could_not_reach():
    reservation, address = reserve_port()
    with reservation:
        result = command("status", "--admin", address)
    assert result.returncode == 1 and address in result.stderr
