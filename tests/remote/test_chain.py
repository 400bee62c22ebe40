"""Each way in, from a sandbox that reaches only an HTTP proxy, with an agent's token."""

import contextlib
import json
import os
import random
import subprocess
import sys
import textwrap
from urllib.parse import urlsplit

import pytest

from tests.remote.support import backends, base_locked
from tests.support import as_bytes, wait_for
from tools.chain import (
    HASTY_SECONDS,
    HASTY_URL,
    NAME,
    PROXY_HOST,
    PROXY_PORT,
    REPLICAS,
    running_chain,
)

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make these namespaces")

PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


@pytest.fixture(scope="module")
def store(cluster, tmp_path_factory):
    """The replicas are slow to start, so the tests share them and their store."""
    with cluster.store(tmp_path_factory.mktemp("store")) as store:
        store.seed({"secret": "1"}, "other", agents=["bob"])
        yield store


@pytest.fixture(scope="module")
def chain(store, tmp_path_factory):
    with running_chain(tmp_path_factory.mktemp("chain"), store.url) as chain:
        yield chain
    logs = [*chain.replica_logs(), *(x.read_text() for x in chain.folder.glob("home/logs/*"))]
    assert not [log for log in logs if "Traceback" in log]


class Sandbox:
    def __init__(self, chain, token):
        self.chain = chain
        self.env = chain.environment(token)

    @contextlib.contextmanager
    def start(self, *command, host=None, **env):
        prefix = (host or self.chain.sandbox).prefix
        with subprocess.Popen([*prefix, *command], env=self.env | env, **PIPES) as process:
            try:
                yield process
            finally:
                process.terminate()

    def run(self, *command, stdin=b"", code=0, **options):
        """Gives the output, or for a failure the error."""
        with self.start(*command, **options) as process:
            out, err = process.communicate(as_bytes(stdin))
        assert process.returncode == code and b"Traceback" not in err, err.decode()
        return err.decode() if code else out

    def python(self, code, *args):
        return self.run(sys.executable, "-c", textwrap.dedent(code), *args)


@pytest.fixture
def sandbox(store, chain):
    """Ann's, with a new base."""
    store.seed({"list": "milk\n", "old": "1\n", "spare": "2\n"})
    yield Sandbox(chain, store.token(agent="ann"))
    assert store.holds() == []
    store.cli("base", "delete", "kb", "--yes")


def tell(process, line=""):
    """Gives the line that answers it."""
    process.stdin.write(f"{line}\n".encode())
    process.stdin.flush()
    return process.stdout.readline().decode() or pytest.fail(process.stderr.read().decode())


def test_the_sandbox_reaches_the_proxy_and_nothing_else(store, chain, sandbox):
    def connects(host, address):
        command = [*host.prefix, "socat", "-u", "/dev/null", address]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    postgres = f"UNIX-CONNECT:{next(chain.postgres_sockets.glob('.s.PGSQL.*[0-9]'))}"
    services = [postgres, f"TCP:{NAME}:443", *(f"TCP:127.0.0.1:{n}" for n in (443, *REPLICAS))]
    assert all(connects(chain.servers, each) for each in services)
    services += [f"TCP:{PROXY_HOST}:{port}" for port in (443, *REPLICAS)]
    assert not any(connects(chain.sandbox, each) for each in services)
    assert connects(chain.sandbox, f"TCP:{PROXY_HOST}:{PROXY_PORT}")
    exposed = {each for each in chain.servers.listeners() if not each.startswith("127.")}
    assert exposed == {f"{PROXY_HOST}:{PROXY_PORT}"}
    assert len(chain.sandbox.run("ip", "route").splitlines()) == 1
    assert urlsplit(store.url).password not in str(sandbox.env)


def test_no_proxy(chain, sandbox):
    assert b"list" in sandbox.run("kbfs", "ls", "kb", NO_PROXY="other.test")
    assert "cannot be reached" in sandbox.run("kbfs", "ls", "kb", NO_PROXY=NAME, code=1)
    beside_nginx = {"host": chain.servers, "HTTPS_PROXY": "http://127.0.0.1:1"}
    assert b"list" in sandbox.run("kbfs", "ls", "kb", NO_PROXY=NAME, **beside_nginx)


def test_an_untrusted_certificate_is_named_with_its_remedy(chain, sandbox):
    said = sandbox.run("kbfs", "ls", "kb", KBFS_CA_FILE="", code=1)
    assert "certificate is not trusted" in said and "KBFS_CA_FILE" in said
    authority = {"KBFS_CA_FILE": "", "SSL_CERT_FILE": sandbox.env["KBFS_CA_FILE"]}
    assert b"list" in sandbox.run("kbfs", "ls", "kb", **authority)


TURN = """
cd kb; read; cat list; read
echo rice 2>/dev/null > list || true
echo new > new; mv old moved; rm spare
echo "${KBFS_TOKEN-no token}" $(ls ..)
"""


@pytest.mark.parametrize("flags", [[], ["--copy"]], ids=["mount", "copy"])
def test_a_turn_in_a_folder(store, sandbox, tmp_path, flags):
    command = ["kbfs", "run", "ann", "--at", tmp_path, *flags, "--", "bash", "-ec", TURN]
    with sandbox.start(*command) as run:
        assert tell(run) == "milk\n"
        store.put("list", "milk\ntea\n")
        assert tell(run) == "no token kb\n"
        assert b"kb/list was refused" in run.communicate()[1] and run.returncode == 3
    assert store.texts() == {"list": "milk\ntea\n", "moved": "1\n", "new": "new\n"}
    assert [(kind, path) for kind, path, _ in store.kinds()] == [("stale-write", "list")]


def test_a_live_copy_follows_the_store_and_saves_as_it_goes(store, sandbox, tmp_path):
    script = "read; echo; read; rm kb/spare"
    command = ["kbfs", "run", "ann", "--at", tmp_path, "--copy", "--live", "--", "bash", "-ec"]
    with sandbox.start(*command, script) as run:
        tell(run)
        store.put("list", "milk\ntea\n")
        wait_for(lambda: (tmp_path / "kb/list").read_text() == "milk\ntea\n")
        (tmp_path / "kb/old").write_text("1\n2\n")
        wait_for(lambda: store.text("old") == "1\n2\n")
        (tmp_path / "kb/list").write_text("rice\n")
        wait_for(store.conflicts)
        run.communicate(b"\n")
    assert store.texts() == {"list": "milk\ntea\n", "old": "1\n2\n"}


def test_the_hook_tells_of_a_refusal(store, sandbox, tmp_path):
    event = json.dumps({"hook_event_name": "PostToolUse", "tool_name": "Bash", "cwd": "/"})
    script = 'read; cat kb/list; read; ! echo rice > kb/list; echo "$0" | kbfs hook'
    command = ["kbfs", "run", "ann", "--at", tmp_path, "--", "bash", "-c", script, event]
    with sandbox.start(*command) as run:
        tell(run)
        store.put("list", "milk\ntea\n")
        assert (
            "kb/list was refused"
            in json.loads(tell(run))["hookSpecificOutput"]["additionalContext"]
        )
        run.communicate()


def test_mcp_over_stdio(store, sandbox):
    def ask(method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return json.loads(tell(server, json.dumps(request)))["result"]

    def use(name, **arguments):
        return ask("tools/call", name=name, arguments=arguments)

    with sandbox.start("kbfs", "mcp", "ann") as server:
        client = {"name": "test", "version": "1"}
        ask("initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo=client)
        server.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        assert use("read", path="kb/list")["content"][0]["text"] == "     1\tmilk"
        store.put("list", "milk\ntea\n")
        refused = use("write", path="kb/list", content="rice\n")
        assert refused["isError"] and "+tea" in refused["content"][0]["text"]
        use("edit", path="kb/list", old="milk", new="rice")
        use("delete", path="kb/spare")
        server.communicate()
    assert store.texts() == {"list": "rice\ntea\n", "old": "1\n"}


def test_tools(store, sandbox):
    sandbox.python("""
        import kbfs
        with kbfs.tools("ann") as run, kbfs.connect() as other:
            assert "milk" in run.grep("mil+k") and "milk" in run.read("kb/list")
            other.write("kb/list", b"milk\\ntea\\n", force=True)
            refused = run.call("write", {"path": "kb/list", "content": "rice\\n"})
            assert refused.is_error and "+tea" in refused.text
            assert run.call("read", {"path": "other/secret"}).is_error
            run.edit("kb/list", "milk", "rice")
            run.move("kb/old", "kb/moved")
            run.delete("kb/spare")
    """)
    assert store.texts() == {"list": "rice\ntea\n", "moved": "1\n"}


def test_both_adapters(store, sandbox):
    sandbox.python("""
        import kbfs, pytest
        from anthropic.lib.tools import ToolError
        from kbfs.adapters.anthropic import MemoryTool
        from kbfs.adapters.deepagents import Backend

        with kbfs.tools("ann") as run:
            memory, backend = MemoryTool(run, "kb"), Backend(run, "kb")
            create = {"command": "create", "file_text": "Likes tea.\\n"}
            memory.call(create | {"path": "/memories/user"})
            with pytest.raises(ToolError):
                memory.call(create | {"path": "/memories/list"})  # it has not seen that one
            assert backend.edit("/user", "tea", "coffee").occurrences == 1
            assert backend.write("/old", "unread").error
    """)
    assert store.texts() == {
        "list": "milk\n",
        "old": "1\n",
        "spare": "2\n",
        "user": "Likes coffee.\n",
    }


def test_the_commands(store, sandbox):
    sandbox.run("kbfs", "put", "kb/list", "--expect", "1", stdin="tea\n")
    assert "version" in sandbox.run("kbfs", "put", "kb/list", "--expect", "1", stdin="x", code=3)
    assert b"list:1:tea" in sandbox.run("kbfs", "grep", "tea", "kb")
    assert b"ann" in sandbox.run("kbfs", "log", "kb/list")
    assert "other" in sandbox.run("kbfs", "cat", "other/secret", code=1)
    assert store.text("list") == "tea\n"


def test_the_python_api_and_both_replicas_in_turn(store, chain, sandbox, tmp_path):
    code = """
        import kbfs, pytest, sys
        with kbfs.connect() as store:
            assert [base.name for base in store.bases()] == ["kb"]
            store.write("kb/list", b"tea\\n", expect=1)
            with pytest.raises(kbfs.Refused):
                store.write("kb/list", b"rice\\n", expect=1)
            with pytest.raises(kbfs.Denied):
                store.create_base("mine")
        with kbfs.mount("ann", sys.argv[1]) as run:
            (run.path / "kb/spare").unlink()
        assert run.report.deleted == 1
    """
    before = len(chain.requests())
    sandbox.python(code, tmp_path)
    assert store.texts() == {"list": "tea\n", "old": "1\n"}
    assert answering(chain, before) == set(REPLICAS)


def answering(chain, since):
    requests = chain.requests()[since:]
    return {int(each.upstream.rpartition(":")[2]) for each in requests if each.status == "200"}


def test_a_document_past_nginx_s_limit(store, chain, sandbox):
    data, before = random.Random(1).randbytes(12_000_000), len(chain.requests())
    sandbox.run("kbfs", "put", "kb/large", stdin=data)
    assert [store.bytes("large") == data, sandbox.run("kbfs", "cat", "kb/large") == data] == [1, 1]
    assert {each.status for each in chain.requests()[before:]} == {"200"}


def test_a_call_outlasts_nginx_s_read_timeout(store, chain, sandbox):
    before = len(chain.requests())
    slow = f"wait_event_type = 'Lock' and query_start < now() - interval '{HASTY_SECONDS + 1} s'"
    with contextlib.ExitStack() as stack:
        with base_locked(store):
            put = stack.enter_context(sandbox.start("kbfs", "put", "kb/new", KBFS_URL=HASTY_URL))
            put.stdin.close()
            wait_for(lambda: backends(store, slow))
        assert put.wait() == 0
    commits = wait_for(lambda: [x for x in chain.requests()[before:] if x.path.endswith("/commit")])
    assert [(x.status, x.seconds > HASTY_SECONDS) for x in commits] == [("200", True)]


LOAD = """
import kbfs, sys, threading
from concurrent.futures import ThreadPoolExecutor

def append(name):
    count = 0
    while not over.wait(0.05):
        run.append(f"kb/{name}", f"{count}\\n")
        count += 1
    return count

over = threading.Event()
with kbfs.tools("ann") as run, ThreadPoolExecutor() as threads:
    counts = threads.map(append, "abc")
    sys.stdin.read()
    over.set()
    print(*counts)
"""


def test_sigterm_of_a_replica_under_load_fails_nothing(store, chain, sandbox):
    def goes_on(*ports):
        since = len(chain.requests())
        wait_for(lambda: len(chain.requests()) > since + 20, 60)
        wait_for(lambda: answering(chain, since) >= set(ports), 60)

    with sandbox.start(sys.executable, "-c", LOAD) as load:
        goes_on(*REPLICAS)
        chain.replicas[REPLICAS[0]].terminate()
        assert chain.replicas[REPLICAS[0]].wait(30) == 0
        chain.start_replica(REPLICAS[0])
        goes_on(REPLICAS[1])
        counts, errors = load.communicate()
    assert (load.returncode, errors) == (0, b"")
    for name, count in zip("abc", map(int, counts.split()), strict=True):
        assert store.text(name).split() == [str(n) for n in range(count)]
    chain.wait_until_whole()
    chain.forget_failures()
