"""The manual's examples load, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from harness import ROOT, command

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")),
         *sorted(ROOT.glob("examples/*/README.md"))]
# test_examples.py runs the scenario.
NOT_CONFIGURATION = ("apiVersion:", "duration:")
EXAMPLES = [pytest.param(text, id=page.name) for page in PAGES
            for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
            if not text.startswith(NOT_CONFIGURATION)]


def check(folder, text):
    (folder / "stopbank.yaml").write_text(text)
    result = command("check", folder / "stopbank.yaml")
    return result.stderr if result.returncode else ""


def completed(text):
    """With whichever of the required keys it leaves out."""
    names = dict.fromkeys(re.findall(r"\bupstream: ([\w-]+)", text) or ["service"])
    usual = {"listen": "127.0.0.1:8080",
             "upstreams": "{" + ", ".join(f"{name}: {{endpoints: 127.0.0.1:9}}" for name in names) + "}",
             "routes": "{path: /, upstream: service}"}
    return text + "".join(f"{key}: {value}\n" for key, value in usual.items()
                          if not re.search(f"^{key}:", text, re.MULTILINE))


@pytest.mark.parametrize("text", EXAMPLES)
def test_an_example_loads(text, tmp_path, authority, monkeypatch):
    pair = authority.issue()
    for name, source in {"site.pem": pair.cert, "site.key": pair.key, "ca.pem": authority.file}.items():
        (tmp_path / name).write_text(Path(source).read_text())
    (tmp_path / "stopbank-admin").write_text("secret")
    monkeypatch.setenv("HOSTNAME", "edge-1")
    text = completed(text.replace("/run/secrets/", ""))
    assert check(tmp_path, text) == ""
    assert "unknown key" in check(tmp_path, text + "nonsense: 1\n")


def test_each_counterpart_of_another_products_setting_loads(tmp_path):
    def loads(setting):
        key, value = setting.split(": ", 1)
        for place in ("route", "upstream"):
            keys = {"route": {"path": "/api", "upstream": "service"},
                    "upstream": {} if key == "discovery" else {"endpoints": "127.0.0.1:9"}}
            keys[place][key] = value
            route, upstream = (", ".join(map(": ".join, each.items())) for each in keys.values())
            text = completed(f"routes: {{{route}}}\nupstreams: {{service: {{{upstream}}}}}\n")
            if not check(tmp_path, text):
                return True
        return False

    page = (ROOT / "docs/migrating.md").read_text()
    ours = [line.split("|")[-2] if line.startswith("|") else line for line in page.splitlines()]
    settings = set(re.findall(r"(?<!\[)`(\w+: [^`]+)`", "\n".join(ours)))
    assert len(settings) > 30
    assert [setting for setting in [*settings, "deadline: 5"] if not loads(setting)] == ["deadline: 5"]


def test_a_key_is_looked_for_beside_its_certificate_and_a_client_must_show_one(upstream, serve, authority,
                                                                               tmp_path):
    pair = authority.issue()
    both = tmp_path / "both.pem"
    both.write_text(Path(pair.cert).read_text() + Path(pair.key).read_text())
    service = upstream(tls=pair.serving(client_ca=authority.file))
    for own in ({"cert": str(both)}, {"certificates": [{"cert": str(both)}]}):
        gateway = serve(service, service={"tls": {"ca": authority.file, "cert": str(both)}},
                        listen={"address": "127.0.0.1:0", "tls": own | {"client_ca": authority.file}})
        assert gateway.connect(tls=authority.trusting(pair=pair)).get().outcome == "200"
        with pytest.raises(OSError):
            gateway.connect(tls=authority.trusting()).get()
