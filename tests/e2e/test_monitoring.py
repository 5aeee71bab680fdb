"""Objectives, the last few seconds, and what ships for Prometheus and Grafana."""

import json
import re
import subprocess
import time

import pytest
import yaml

from harness import Gate, Load, command, eventually, program, reply
from harness.programs import ROOT

SHIPPED = ROOT / "deploy/monitoring"


def promtool(*arguments):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def families(upstream, serve, tmp_path):
    """The type of every metric, by name."""
    gateway = serve(upstream(), store=str(tmp_path / "stopbank.db"))
    return dict(re.findall(r"# TYPE (\S+) (\S+)", gateway.admin("GET", "/metrics").text))


def test_the_manual_lists_every_metric_and_no_other(families):
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert dict(re.findall(r"^\| `(stopbank_\w+)` \| (\w+) \|", manual, re.MULTILINE)) == families


@pytest.mark.parametrize("file", ["alerts.yaml", "grafana.json"])
def test_what_ships_uses_only_metrics_that_exist(families, file):
    series = {name + suffix for name, kind in families.items()
              for suffix in (("_bucket", "_sum", "_count") if kind == "histogram" else ("",))}
    used = set(re.findall(r"(?<![:\w])stopbank_\w+", (SHIPPED / file).read_text()))
    assert used and used <= series


def test_every_alert_passes_a_test_of_its_own():
    promtool("test", "rules", SHIPPED / "alerts_test.yaml")
    alerts, tested = (set(re.findall(pattern, (SHIPPED / file).read_text())) for pattern, file in (
        (r"- alert: (\w+)", "alerts.yaml"), (r"alertname: (\w+)\n", "alerts_test.yaml")))
    assert alerts == tested


def test_the_queries_for_grafana_parse(tmp_path):
    panels = json.loads((SHIPPED / "grafana.json").read_text())["panels"]
    queries = [one["expr"].replace("$__rate_interval", "1m") for panel in panels for one in panel["targets"]]
    rules = [{"record": f"query{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "grafana", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yaml")


def test_an_objective_counts_what_the_service_owes_its_callers(upstream, serve):
    service = upstream()
    gateway = serve(service, route={"objective": {"useful": "90%", "within": "1s"},
                                    "fallback": {"static": {"body": "[]"}},
                                    "rate_limit": {"rate": "8/h", "burst": 8}})
    outcomes = [gateway.get().outcome for _ in range(4)]
    service.handler = reply(404)
    outcomes.append(gateway.get().outcome)
    service.handler = lambda exchange: (time.sleep(1.1), exchange.reply(200))
    outcomes.append(gateway.get().outcome)
    service.handler = reply(500)
    outcomes += [gateway.get().outcome, gateway.post().outcome, gateway.get().outcome]
    assert outcomes == ["200"] * 4 + ["404", "200", "200 static", "500", "429 rate_limited"]
    eventually(lambda: gateway.route()["requests"] == 9)
    gateway.reload()
    assert gateway.metric("stopbank_objective_good_total") == 5
    assert gateway.metric("stopbank_objective_requests_total") == 8
    assert gateway.metric("stopbank_objective_burn_rate", window="5m") == pytest.approx(3 / 8 / 0.1)
    assert gateway.route()["objective"]["burn_rate"]["1h"] == pytest.approx(3 / 8 / 0.1)


def test_a_long_reply_that_began_in_time_meets_the_objective(upstream, serve):
    def stream(exchange):
        exchange.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na")
        time.sleep(1.2)
        exchange.send("b")
    gateway = serve(upstream(stream), route={"objective": {"useful": "99.9%", "within": "1s"}})
    assert gateway.get().text == "ab"
    eventually(lambda: gateway.metric("stopbank_objective_good_total") == 1)


@pytest.mark.parametrize("objective, named", [
    ("{useful: 100%}", "99.9999"), ("{useful: 0.999}", "%"), ("{within: 1s}", "useful"),
    ("{useful: 99%, within: 300}", "ambiguous")])
def test_a_faulty_objective_is_named(tmp_path, objective, named):
    (file := tmp_path / "f.yaml").write_text("listen: :0\nupstreams: {a: {endpoints: 127.0.0.1:9}}\n"
                                             f"routes: [{{path: /, upstream: a, objective: {objective}}}]")
    result = command("check", file)
    assert result.returncode == 2 and "routes[0].objective" in result.stderr and named in result.stderr


@pytest.mark.parametrize("handler, settings, expected", [
    (reply(), {}, r"Nothing is being refused\.$"),
    (reply(500), {}, r"Nothing is being refused, but 100% .* 5xx .* upstream service on route /\."),
    (reply(500), {"route": {"breaker": {"min_calls": 1}}}, "Refusing .* the breaker of route / opened"),
    (reply(), {"route": {"rate_limit": "1/h"}}, "Refusing .* callers of route / are over a rate limit"),
    (reply(), {"routes": [{"path": "/other"}]}, "Refusing 100% of requests, because they match no route"),
    (reply(), {"flags": {"works": True},
               "route": {"when_flag": {"works": "fallback"}, "fallback": {"static": {"body": "[]"}}}},
     "Answering 100% of requests from a fallback, because flag works is on for route /"),
], ids=["calm", "errors", "breaker", "rate limit", "no route", "flag"])
def test_one_sentence_says_why(upstream, serve, handler, settings, expected):
    gateway = serve(upstream(handler), **settings)
    with Load(gateway.address, callers=1, pause=0.01):
        eventually(lambda: re.match(expected, gateway.status()["explanation"]))
        assert re.match(expected, command("status", "--admin", gateway.admin_address).stdout.split("\n")[1])


@pytest.mark.threads
@pytest.mark.parametrize("where, named", [("service", "upstream service"), ("route", "route /"),
                                          ("budget", "budget database")])
def test_the_sentence_names_the_limit_and_the_tenant_behind_an_overload(upstream, serve, where, named):
    limit = {name: {"concurrency": {"max": 1 if name == where else 50}}
             for name in ("service", "route", "budget")}
    gateway = serve(upstream(Gate()), tenant={"header": "X-Tenant"}, budgets={"database": limit["budget"]},
                    service=limit["service"] | {"queue": {"max_wait": "5ms"}, "budgets": ["database"]},
                    route=limit["route"])
    gateway.begin("GET")
    eventually(lambda: gateway.upstream()["slots"] == 1)
    gateway.get("/", {"X-Tenant": "quiet"})
    with Load(gateway.address, headers={"X-Tenant": "secret-key"}):
        eventually(lambda: re.search(f'{named} is at its maximum of 1 in flight.*tenant "secret-key" sends',
                                     gateway.status()["explanation"]))
    assert "secret-key" not in gateway.admin("GET", "/metrics").text


def test_history_follows_a_route_or_an_upstream(upstream, serve):
    gateway = serve(upstream(), tenant={"header": "X-Tenant"}, routes=[{"path": "/a", "name": "a & b=c+d"},
                                                                       {"path": "/b"}])
    for target, tenant in [("/a", "x" * 100 + "1")] * 3 + [("/a", "x" * 100 + "2"), ("/b", "other")]:
        gateway.get(target, {"X-Tenant": tenant})

    def history(query):
        return gateway.admin("GET", f"/history?{query}")
    eventually(lambda: len(history("upstream=service").json["tenants"]) == 3)
    shown = history("route=a%20%26%20b%3Dc%2Bd").json
    first, second = shown["tenants"]
    assert first["name"] == "x" * 48 + "…"
    assert first["requests"] == pytest.approx(3 * second["requests"], 0.1)
    assert any(0 < point.get("p99", 0) < 5 and point["outcomes"]["useful"] for point in shown["points"])
    assert [history(query).status for query in ("route=nope", "upstream=nope", "what=a")] == [404, 404, 400]


def test_status_lists_only_the_troubled_among_many_endpoints(upstream, serve):
    services = [upstream() for _ in range(21)]
    services[0].stop()
    gateway = serve(*services, service={"health_check": "/healthz"})
    eventually(lambda: list(gateway.endpoint_states().values()).count("up") == 20)
    listed = command("status", "--admin", gateway.admin_address).stdout
    assert re.findall(r"^127\S+", listed, re.MULTILINE) == [services[0].address]
