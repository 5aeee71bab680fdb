import contextlib

import pytest

pytest.register_assert_rewrite("harness")

from harness import Authority, Gateway, Postgres, Upstream  # noqa: E402


class Scene:
    """Everything that a test started. Callers leave first, then upstreams, then gateways."""

    def __init__(self):
        self.upstreams, self.gateways = [], []

    def end(self):
        for gateway in self.gateways:
            gateway.hang_up()
        for upstream in self.upstreams:
            upstream.dispose()
        with contextlib.ExitStack() as stack:
            for gateway in self.gateways:
                stack.callback(gateway.finish)
        assert not [fault for upstream in self.upstreams for fault in upstream.faults]


@pytest.fixture
def scene():
    scene = Scene()
    yield scene
    scene.end()


@pytest.fixture
def upstream(scene):
    """upstream(handler) starts an Upstream, or another `kind` of one."""
    def start(*arguments, kind=Upstream, **options):
        scene.upstreams.append(kind(*arguments, **options))
        return scene.upstreams[-1]
    return start


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


@pytest.fixture
def launch(scene, tmp_path):
    """launch(config) starts a Gateway, and waits until it is ready or, with ready=False, only listening."""
    def start(config, ready=True, **options):
        gateway = Gateway(tmp_path / f"gateway{len(scene.gateways)}", config, **options)
        scene.gateways.append(gateway)
        gateway.wait_until_listening()
        if ready:
            gateway.wait_until_ready()
        return gateway
    return start


@pytest.fixture
def serve(launch):
    """serve(*endpoints) starts a Gateway with the upstream "service" behind the route "/".

    `service` and `route` add keys to those two, `routes` replaces the route, and the rest are top-level keys.
    """
    def start(*endpoints, service=None, route=None, routes=({"path": "/"},), upstreams=None, **top):
        addresses = [getattr(endpoint, "address", endpoint) for endpoint in endpoints]
        return launch({
            "upstreams": {"service": {"endpoints": addresses} | (service or {})} | (upstreams or {}),
            "routes": [{"upstream": "service"} | (route or {}) | each for each in routes],
        } | top)
    return start


@pytest.fixture(scope="session")
def postgres():
    """One server for all the tests of a process. A test that crashes it starts it again."""
    server = Postgres()
    yield server
    server.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """The value of `store:` for an empty store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "stopbank.db")
    return request.getfixturevalue("postgres").new_store()
