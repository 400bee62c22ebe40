import contextlib
import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from kbfs.frontends.fuse import needs
from kbfs.model.errors import KbfsError
from kbfs.store.postgres.private import PrivateServer
from tests import conforming
from tests.cluster import Cluster
from tests.faults.proxy import Proxy
from tests.support import EXAMPLES

settings.register_profile(
    "kbfs",
    max_examples=EXAMPLES or 200,
    derandomize=not EXAMPLES,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("kbfs")

# These, and the tests marked `long`, are left to `make long`, so that `make test` stays short.
LONG = (
    *("tests/faults/", "tests/packaging/", "tests/remote/", "tests/sandbox/", "tests/tools/"),
    *("tests/model/test_alone.py", "tests/model/test_together.py", "tests/mount/test_depth.py"),
    "tests/web/test_going_back.py",
)


def pytest_itemcollected(item):
    if item.nodeid.startswith(LONG):
        item.add_marker("long")


def pytest_collection_finish():
    gc.freeze()  # what has been imported stays, so no later collection needs to go through it


def pytest_configure(config):
    for variable in [name for name in os.environ if name.startswith(("KBFS_", "PG", "GIT_"))]:
        if not variable.startswith("KBFS_TEST_"):
            del os.environ[variable]
    conforming.install()
    os.umask(0o022)
    gc.set_threshold(50_000, 20, 100)  # as in kbfs's own programs
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        needs.check_fuse()
        needs.check_right_to_mount()
    except KbfsError as error:
        raise pytest.UsageError(f"The tests make real mounts, and cannot here: {error}") from None


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("pg"), reuses_databases=True)
    yield cluster
    cluster.close()


@pytest.fixture
def store(cluster, tmp_path, request):
    """An empty store. Its mounts are ended, and `kbfs check` must pass, when the test is over."""
    with cluster.store(tmp_path, new="new_database" in request.keywords) as store:
        if os.environ.get("KBFS_TEST_REMOTE"):
            store.go_remote()
        yield store


@pytest.fixture(params=["mount", "copy", "unwatched"])
def mode(request, store):
    """For a test that must hold however the run is shown."""
    store.mode = request.param
    return request.param


@pytest.fixture
def proxy(cluster, store):
    with contextlib.closing(Proxy(cluster.server, store.url)) as proxy:
        yield proxy
        proxy.down = False
        store.close()


@pytest.fixture
def private_home(tmp_path):
    """A KBFS_HOME whose private server is stopped afterwards."""
    home = tmp_path / "private home"
    yield home
    PrivateServer(home).stop("immediate")


@pytest.fixture(params=["beside its callers", "in a sidecar"])
def daemon(request, store):
    """For a test that must hold when the daemon has a pid namespace of its own, and so sees every
    caller as pid 0."""
    store.has_sidecar = request.param == "in a sidecar"
