"""Discovery in namespaces of its own: a real Consul, a real Kubernetes API server, the hosts file."""

import shutil
from types import SimpleNamespace

import pytest

from harness import Load, eventually, holds_for
from registries import (Consul, Dnsmasq, Kubernetes, following, own_network, report, set_address,
                        wait_for_endpoints, wait_for_error, wait_for_failures, wait_for_recovery)

POD = "192.0.2.10"  # Kubernetes refuses loopback addresses in a slice


@pytest.fixture(scope="module", autouse=True)
def network():
    with own_network(POD):
        yield


@pytest.fixture
def consul(tmp_path):
    with Consul(tmp_path / "consul") as server:
        yield server


@pytest.fixture(scope="module")
def cluster(network, tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("cluster") / "server") as server:
        server.start()
        server.allow_reader()
        yield server


def from_consul(empty_grace="10m", **keys):
    return following({"consul": {"url": Consul.URL, "service": "web"} | keys, "empty_grace": empty_grace})


def from_cluster(cluster, token_file, service, **keys):
    access = {"url": cluster.URL, "ca_file": str(cluster.ca_file), "token_file": str(token_file)}
    subject = {"namespace": "default", "service": service, "port": "http"}
    return following({"kubernetes": {k: v for k, v in (access | subject | keys).items() if v}})


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text("reader-secret\n")
    return tmp_path / "token"


def seeing(source, place):
    """A prefix for a command that alone, in a mount namespace of its own, sees `source` at `place`."""
    return ["unshare", "--mount", "sh", "-c", f'mount --bind "$0" {place} && exec "$@"', source]


def test_the_hosts_file_is_read_and_read_again(launch, tmp_path):
    (tmp_path / "hosts").write_text("127.0.0.2 web\n127.0.0.3 other web\n")
    gateway = launch(following(endpoints=["web:9"]), prefix=seeing(tmp_path / "hosts", "/etc/hosts"))
    wait_for_endpoints(gateway, "127.0.0.2:9", "127.0.0.3:9")
    with open(tmp_path / "hosts", "a") as hosts:
        hosts.write("127.0.0.4 web\n")
    wait_for_endpoints(gateway, "127.0.0.2:9", "127.0.0.3:9", "127.0.0.4:9")


def test_ipv6_is_used_while_there_is_no_route_to_the_ipv4_address(launch, tmp_path):
    with Dnsmasq(tmp_path / "dns") as dns:
        dns.start(f"--host-record=web.test,{POD},::1")
        gateway = launch(following({"dns": "web.test:9", "refresh": "100ms"}, dns))
        wait_for_endpoints(gateway, f"{POD}:9")
        set_address("del", POD)
        try:
            wait_for_endpoints(gateway, "[::1]:9")
        finally:
            set_address("add", POD)


def test_consul_registrations_health_and_tags_are_followed(consul, upstream, launch):
    first, second, other = upstream(), upstream(), upstream()
    consul.start()
    consul.register(first, Tags=["v 2&x"])
    consul.register(other, Tags=["v1"])
    gateway = launch(from_consul(tag="v 2&x", datacenter="dc1"))
    with Load(gateway.address) as load:
        consul.register(second, Tags=["v 2&x"], Address="localhost")
        wait_for_endpoints(gateway, first, second)
        consul.register(first, "critical", Tags=["v 2&x"])
        wait_for_endpoints(gateway, second)
        second.wait_for(1)
    assert set(load.outcomes) == {"200"}
    assert other.count == 0


def test_consul_weights_share_out_the_traffic(consul, upstream, launch):
    passing, warning = upstream(), upstream()
    consul.start()
    consul.register(passing, Weights={"Passing": 9, "Warning": 1})
    consul.register(warning, "warning", Weights={"Passing": 9, "Warning": 1})
    gateway = launch(from_consul())
    assert {gateway.get().status for _ in range(300)} == {200}
    assert 0 < warning.count < passing.count / 2


def test_a_consul_that_dies_and_returns_empty_costs_no_request(consul, upstream, launch):
    old, new = upstream(), upstream()
    consul.start()
    consul.register(old)
    gateway = launch(from_consul())
    with Load(gateway.address) as load:
        consul.stop()
        wait_for_error(gateway, "Consul at 127.0.0.1:8500")
        eventually(lambda: report(gateway)["age_seconds"] >= 2)
        consul.start()
        wait_for_error(gateway, "empty_grace")
        load.wait_for_more()
        consul.register(new)
        wait_for_endpoints(gateway, new)
    assert set(load.outcomes) == {"200"}
    wait_for_recovery(gateway)


def test_a_quiet_consul_watch_believes_a_lasting_empty_answer(consul, upstream, launch):
    only = upstream()
    consul.start()
    consul.register(only)
    gateway = launch(from_consul(empty_grace="1s"))
    consul.deregister(only)
    eventually(lambda: gateway.get().outcome == "503 no_endpoints")


def test_consul_gets_the_token_and_a_wrong_one_is_never_shown(consul, upstream, launch):
    only = upstream()
    consul.start(token="right-secret")
    consul.register(only)
    gateway = launch(from_consul(token="wrong-secret"), ready=False)
    wait_for_error(gateway, "status 403")
    assert "secret" not in gateway.admin("GET", "/status").text + gateway.log
    gateway.reload(from_consul(token="right-secret"))
    wait_for_endpoints(gateway, only)


def test_kubernetes_rolls_from_one_pod_to_the_next_without_loss(cluster, token_file, upstream, launch):
    old, new, unrelated = upstream(host=POD), upstream(host=POD), upstream(host=POD)
    cluster.put_slice("roll", "old", old)
    cluster.put_slice("unrelated", "a", unrelated)
    gateway = launch(from_cluster(cluster, token_file, "roll"))
    with Load(gateway.address) as load:
        cluster.put_slice("roll", "new", new, ready=False)
        cluster.put_slice("roll", "old", old, ready=False, serving=True, terminating=True)
        holds_for(0.5, lambda: set(gateway.endpoint_states()) == {old.address})
        assert not report(gateway)["error"]
        cluster.put_slice("roll", "new", new, ready=True)
        wait_for_endpoints(gateway, new)
        cluster.put_slice("roll", "old", old)
        wait_for_endpoints(gateway, old, new)
        cluster.delete_slice("roll", "old")
        wait_for_endpoints(gateway, new)
        new.wait_for(1)
    assert set(load.outcomes) == {"200"}
    assert unrelated.count == 0


def test_kubernetes_lists_longer_than_a_page_arrive_whole(cluster, token_file, launch):
    for port in range(1000, 1060):
        cluster.put_slice("large", port, SimpleNamespace(host=POD, port=port))
    assert len(launch(from_cluster(cluster, token_file, "large")).endpoint_states()) == 60


def test_kubernetes_mistakes_are_named_and_a_new_token_is_picked_up(cluster, token_file, upstream, launch):
    only = upstream(host=POD)
    cluster.put_slice("mistakes", "a", only)
    stranger = token_file.with_name("stranger")
    stranger.write_text("stranger-secret")
    config = from_cluster(cluster, stranger, "mistakes")
    mistakes = {"port": (80, "no port 80"), "namespace": ("other", "status 403"),
                "service": ("misspelt", "no EndpointSlice"), "ca_file": (None, "certificate")}
    for key, (value, _) in mistakes.items():
        mistaken = from_cluster(cluster, token_file, **{"service": "mistakes", key: value})
        config["upstreams"][f"wrong-{key}"] = mistaken["upstreams"]["service"]
    gateway = launch(config, ready=False)
    for key, (_, words) in mistakes.items():
        wait_for_error(gateway, words, f"wrong-{key}")
    wait_for_error(gateway, "status 403")
    assert "secret" not in gateway.admin("GET", "/status").text + gateway.log
    stranger.write_text("reader-secret")
    wait_for_endpoints(gateway, only)


def test_in_a_pod_its_own_account_is_used_and_an_outage_is_survived(cluster, token_file, upstream, launch):
    old, new = upstream(host=POD), upstream(host=POD)
    cluster.put_slice("pod", "a", old)
    run = token_file.parent / "run"
    account = run / "secrets/kubernetes.io/serviceaccount"
    account.mkdir(parents=True)
    shutil.copy(token_file, account / "token")
    shutil.copy(cluster.ca_file, account / "ca.crt")
    (account / "namespace").write_text("default")
    pod = {"prefix": seeing(run, "/var/run"),
           "env": {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"}}

    outsider = upstream()
    launch(following({"kubernetes": {"service": "pod", "url": f"http://{outsider.address}"}}), False, **pod)
    outsider.wait_for(1)
    assert "Authorization" not in outsider.last

    gateway = launch(following({"kubernetes": {"service": "pod", "port": "http"}}), **pod)
    cluster.stop()
    wait_for_failures(gateway)
    assert gateway.get().status == 200
    cluster.start()
    cluster.put_slice("pod", "a", new)
    wait_for_recovery(gateway)
    wait_for_endpoints(gateway, new)
