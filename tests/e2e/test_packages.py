"""The Debian packages, made from the build under test and unpacked outside the checkout."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

import harness.gateway
from harness import BINARY, ROOT, command, program
from test_real_peers import FILES, nginx  # noqa: F401

BUILD = Path(BINARY).parent
CACHE = BUILD / "CMakeCache.txt"
pytestmark = pytest.mark.skipif(not CACHE.exists() or "BUILD_TYPE:STRING=Release" not in CACHE.read_text(),
                                reason="only a release build is packaged")


def run(name, *arguments, **options):
    result = subprocess.run([name, *map(str, arguments)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Both packages' files, and the control files of `stopbank` in DEBIAN."""
    packages, root = tmp_path_factory.mktemp("packages"), tmp_path_factory.mktemp("root")
    run(program("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B", packages, cwd=packages)
    (gateway,), (library,) = packages.glob("stopbank_*.deb"), packages.glob("libstopbank-dev_*.deb")
    run("dpkg", "-x", gateway, root)
    run("dpkg", "-x", library, root)
    run("dpkg", "-e", gateway, root / "DEBIAN")
    return root


@pytest.fixture
def installed(root, monkeypatch):
    """Makes the harness run the packaged program."""
    monkeypatch.setattr(harness.gateway, "BINARY", str(root / "usr/bin/stopbank"))
    monkeypatch.chdir(root)


def test_it_states_its_version_libraries_and_conffile(root, installed):
    control = dict(re.findall(r"^([\w-]+): (.*)", (root / "DEBIAN/control").read_text(), re.MULTILINE))
    assert command("--version").stdout == f"stopbank {control['Version']}\n"
    assert {"libc6", "libssl3", "libpq5"} <= set(re.split("[ ,]", control["Depends"]))
    assert not re.search(r"libstdc\+\+|R(UN)?PATH", run("readelf", "--dynamic", root / "usr/bin/stopbank"))
    for conffile in (root / "DEBIAN/conffiles").read_text().split():
        assert command("check", f"{root}{conffile}").returncode == 0


def test_the_sample_file_stays_on_loopback_and_fronts_nginx(root, installed, nginx, launch):  # noqa: F811
    sample = yaml.safe_load((root / "etc/stopbank/stopbank.yaml").read_text())
    assert all(sample.pop(port).startswith("127.0.0.1:") for port in ("listen", "admin"))
    sample["upstreams"]["service"]["endpoints"] = [nginx]
    gateway = launch(sample)
    assert os.readlink(f"/proc/{gateway.process.pid}/exe") == str(root / "usr/bin/stopbank")
    assert gateway.get("/large").body == FILES["large"]
    assert gateway.admin("GET", "/chart.min.js").status == 200


def test_it_runs_the_demo(installed):
    result = command("demo", "--seconds", 8, stdin=subprocess.DEVNULL, timeout=50)
    assert result.returncode == 0 and "The whole service is down" in result.stdout, result.stderr


def test_the_manual_page_has_every_command_and_option(root, installed):
    page = subprocess.run([program("man"), "--warnings", "-l", root / "usr/share/man/man1/stopbank.1.gz"],
                          capture_output=True, text=True, env=os.environ | {"MANWIDTH": "200", "LC_ALL": "C"})
    assert (page.returncode, page.stderr) == (0, "")
    sections = dict(re.findall(r"^   (\w.*)\n((?:\n|    .*\n)+)", page.stdout, re.MULTILINE))

    def check(*words):
        own, _, listing = command(*words, "--help").stdout.partition("Subcommands:")
        for child in re.findall(r"^  (\w\S*)", listing, re.MULTILINE):
            check(*words, child)
        if words:
            section = sections.pop(" ".join(words))
            assert [word for word in re.findall(r"--[\w-]+", own) if word not in section] == ["--help"]
    check()
    assert not sections


def test_a_separate_project_builds_against_the_library(root, tmp_path):
    run("cmake", "-GNinja", "-S", root / "usr/share/doc/libstopbank-dev/example", "-B", tmp_path,
        f"-DCMAKE_PREFIX_PATH={root}/usr", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
    commands = run("cmake", "--build", tmp_path, "--verbose")
    assert f"{root}/usr/include" in commands and f"{ROOT}/include" not in commands
    printed = run(tmp_path / "prices")
    assert "breaker_open" in printed and f"```text\n{printed}```" in (ROOT / "docs/library.md").read_text()
    assert not re.search("ssl|fmt|curl|yaml|sqlite", run("ldd", tmp_path / "prices"))


def test_the_sidecars_file_is_sound_and_its_drain_fits(tmp_path):
    config_map, deployment, _ = yaml.safe_load_all((ROOT / "deploy/sidecar.yaml").read_text())
    (tmp_path / "stopbank.yaml").write_text(text := config_map["data"]["stopbank.yaml"])
    result = command("check", tmp_path / "stopbank.yaml", env=os.environ | {"STOPBANK_TOKEN": "0f" * 16})
    assert (result.returncode, result.stderr) == (0, "")
    pod = deployment["spec"]["template"]["spec"]
    drain = sum(int(time.removesuffix("s")) for time in yaml.safe_load(text)["drain"].values())
    app_stays = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert drain <= app_stays < pod["terminationGracePeriodSeconds"]
