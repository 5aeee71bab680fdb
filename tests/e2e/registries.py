"""The servers that discovery is tested against: real ones, started on loopback."""

import contextlib
import ctypes
import http.client
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess

import pytest

from harness import PATIENCE, eventually, program, reserve_port

START_UP = 90  # seconds; the API server needs 3 s of a core to itself
CLONE_NEWNET = 0x40000000

SILENT_RESOLVER = socket.socket(type=socket.SOCK_DGRAM)
SILENT_RESOLVER.bind(("127.0.0.1", 0))


def following(discovery=None, resolver=None, **service):
    """A configuration with one upstream, "service". No lookup can reach the machine's own resolver."""
    service["resolvers"] = [resolver.address if resolver else "%s:%d" % SILENT_RESOLVER.getsockname()]
    return {"upstreams": {"service": service | ({"discovery": discovery} if discovery else {})},
            "routes": [{"path": "/", "upstream": "service"}]}


def report(gateway, name="service"):
    return gateway.upstream(name)["discovery"]


def wait_for_endpoints(gateway, *endpoints):
    expected = {getattr(endpoint, "address", endpoint) for endpoint in endpoints}
    eventually(lambda: set(gateway.endpoint_states()) == expected)


def wait_for_error(gateway, words, name="service"):
    eventually(lambda: words in (report(gateway, name)["error"] or ""))


def wait_for_failures(gateway, count=2):
    goal = report(gateway)["failures"] + count
    eventually(lambda: report(gateway)["failures"] >= goal)


def wait_for_recovery(gateway):
    eventually(lambda: not report(gateway)["error"], within=2 * PATIENCE)  # a backoff may have to run out


def unavailable(reason):
    (pytest.fail if os.environ.get("STOPBANK_REQUIRE_REGISTRIES") == "1" else pytest.skip)(reason)


def registry_program(name):
    return shutil.which(name) or unavailable(f"{name} is not on PATH: see .ci/install-registries")


def set_address(action, address):
    subprocess.run([program("ip"), "addr", action, f"{address}/32", "dev", "lo"], check=True)


@contextlib.contextmanager
def own_network(*addresses):
    """Puts this thread, and all that it starts, on a network with only a loopback device and `addresses`."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outer:
        if libc.unshare(CLONE_NEWNET) != 0:
            unavailable(f"a network namespace needs root: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run([program("ip"), "link", "set", "lo", "up"], check=True)
            for address in addresses:
                set_address("add", address)
            yield
        finally:
            assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0


class Server(contextlib.AbstractContextManager):
    """A program that runs in `folder` until `stop`, or the end of a `with` block."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.process = folder, None

    def __exit__(self, *_):
        self.stop()

    def run(self, command, is_ready):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()[-4000:]
            with contextlib.suppress(OSError):
                return is_ready()
        eventually(answers, within=START_UP)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def accepts(host, port):
    socket.create_connection((host, port), PATIENCE).close()
    return True


def call(connection, method, target, body, headers):
    with contextlib.closing(connection):
        connection.request(method, target, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


class Dnsmasq(Server):
    """Answers for .test, and refuses every other name."""

    def __init__(self, folder):
        super().__init__(folder)
        self._reservation, self.address = reserve_port("127.0.0.53")
        (folder / "hosts").touch()

    def __exit__(self, *_):
        self.stop()
        self._reservation.close()

    def start(self, *options):
        self.stop()
        host, port = self._reservation.getsockname()
        self.run([program("dnsmasq"), "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
                  "--bind-interfaces", f"--listen-address={host}", f"--port={port}", "--local=/test/",
                  f"--addn-hosts={self.folder}/hosts", "--log-queries", *options],
                 lambda: "read /" in (self.folder / "log").read_text() and accepts(host, port))

    def stop(self):
        super().stop()
        (self.folder / "log").write_text("")

    def set_hosts(self, **names):
        """set_hosts(a=[ADDRESS, ...]) gives a.test those addresses, and takes away every other name."""
        lines = [f"{address} {name}.test\n" for name, addresses in names.items() for address in addresses]
        (self.folder / "hosts").write_text("".join(lines))
        self.process.send_signal(signal.SIGHUP)

    def log_count(self, words):
        return (self.folder / "log").read_text().count(words)


class Consul(Server):
    """Uses its usual ports, so it belongs inside `own_network`. A restart forgets everything."""

    URL = "http://127.0.0.1:8500"

    def start(self, token=None):
        self._headers = {"X-Consul-Token": token} if token else {}
        rules = ('primary_datacenter="dc1" '
                 f'acl {{enabled=true default_policy="deny" tokens {{master="{token}"}}}}')
        self.run([registry_program("consul"), "agent", "-dev", "-bind", "127.0.0.1", "-log-level", "warn",
                  "-hcl", "disable_update_check=true", *(["-hcl", rules] if token else [])],
                 lambda: '"consul"' in self._call("GET", "/v1/catalog/services")[1])

    def _call(self, method, target, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", 8500, PATIENCE)
        return call(connection, method, target, body, self._headers)

    def put(self, target, body=None):
        status, text = self._call("PUT", target, body)
        assert status == 200, text

    def register(self, upstream, status="passing", **service):
        """On a node of its own, whose address the service inherits unless it gives one."""
        self.put("/v1/catalog/register", {
            "Node": f"node-{upstream.port}", "Address": upstream.host,
            "Service": {"Service": "web", "Port": upstream.port} | service,
            "Check": {"Name": "alive", "Status": status, "ServiceID": "web"}})

    def deregister(self, upstream):
        self.put("/v1/catalog/deregister", {"Node": f"node-{upstream.port}"})


class Kubernetes(Server):
    """An API server and its etcd on their usual ports, so it belongs inside `own_network`."""

    URL = "https://127.0.0.1:6443"
    SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"

    def __init__(self, folder):
        super().__init__(folder)
        self._etcd = Server(folder / "etcd")
        self.ca_file = folder / "certs/apiserver.crt"

    def __exit__(self, *_):
        self.stop()
        self._etcd.stop()

    def start(self):
        server, etcd = registry_program("kube-apiserver"), "http://127.0.0.1:2379"
        if not self._etcd.process:
            self._etcd.run([registry_program("etcd"), "--listen-client-urls", etcd,
                            "--advertise-client-urls", etcd, "--listen-peer-urls", "http://127.0.0.1:2380"],
                           lambda: accepts("127.0.0.1", 2379))
            subprocess.run([program("openssl"), "genrsa", "-out", self.folder / "key", "2048"], check=True)
            (self.folder / "tokens").write_text("admin-secret,admin,1,system:masters\n"
                                                "reader-secret,reader,2\nstranger-secret,stranger,3\n")
        self.run([server, "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--cert-dir", "certs",
                  "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
                  "--token-auth-file", "tokens", "--authorization-mode", "RBAC",
                  "--service-account-issuer", "test", "--service-account-key-file", "key",
                  "--service-account-signing-key-file", "key"],
                 lambda: accepts("127.0.0.1", 6443) and self._call("GET", "/readyz")[0] == 200
                 and self._call("GET", "/api/v1/namespaces/default")[0] == 200)

    def _call(self, method, target, body=None):
        trust = ssl.create_default_context(cafile=self.ca_file)
        connection = http.client.HTTPSConnection("127.0.0.1", 6443, timeout=PATIENCE, context=trust)
        headers = {"Authorization": "Bearer admin-secret", "Content-Type": "application/apply-patch+yaml"}
        return call(connection, method, target, body, headers)

    def apply(self, collection, name, **fields):
        fields["metadata"] = {"name": name} | fields.get("metadata", {})
        status, text = self._call("PATCH", f"{collection}/{name}?fieldManager=test", fields)
        assert status in (200, 201), text

    def allow_reader(self):
        """Grants exactly what the manual asks for."""
        group = "rbac.authorization.k8s.io"
        base = f"/apis/{group}/v1/namespaces/default"
        self.apply(f"{base}/roles", "reader", apiVersion=f"{group}/v1", kind="Role", rules=[
            {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]}])
        self.apply(f"{base}/rolebindings", "reader", apiVersion=f"{group}/v1", kind="RoleBinding",
                   roleRef={"apiGroup": group, "kind": "Role", "name": "reader"},
                   subjects=[{"kind": "User", "name": "reader"}])

    def put_slice(self, service, name, upstream, **conditions):
        self.apply(self.SLICES, f"{service}-{name}", apiVersion="discovery.k8s.io/v1", kind="EndpointSlice",
                   metadata={"labels": {"kubernetes.io/service-name": service}}, addressType="IPv4",
                   ports=[{"name": "metrics", "port": 9}, {"name": "http", "port": upstream.port}],
                   endpoints=[{"addresses": [upstream.host], "conditions": conditions}])

    def delete_slice(self, service, name):
        status, text = self._call("DELETE", f"{self.SLICES}/{service}-{name}")
        assert status == 200, text
