"""A store and a mount as the tests drive them."""

import contextlib
import functools
import json
import os
import queue
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
import trio

from kbfs import AsyncStore
from kbfs.admin import bases
from kbfs.api.session import Session
from kbfs.documents import operations
from kbfs.frontends.daemon import client, places, protocol
from kbfs.frontends.fuse import mounts
from kbfs.model.names import Ref
from kbfs.run import paths
from kbfs.search.globs import EVERY_PATH
from kbfs.search.sieve import Sieve
from kbfs.store.postgres.backend import Postgres
from kbfs.store.reader import Reader
from tests import forking

EXAMPLES = int(os.environ.get("KBFS_TEST_EXAMPLES", "0"))
FORK = os.environ.get("KBFS_TEST_FORK") != "0"
KBFS = str(Path(sys.executable).with_name("kbfs"))
NO_WATCHER = "import sys; sys.modules['inotify_simple'] = None"
# The first child after `unshare` must be the fork server, and importing trio runs a program.
NEW_PID_NAMESPACE = "import ctypes, trio; assert ctypes.CDLL(None).unshare(0x20000000) == 0"
# The fork server's set-up for `kbfs serve`, which would compile each template at its first use.
WITH_THE_PAGE = """
import kbfs.web.server, kbfs.web.markdown.parsing
from kbfs.web.templating import _ENVIRONMENT as templates
for name in templates.list_templates():
    templates.get_template(name)
"""
TEXT = "".join(f"line {n}\n" for n in range(1, 21))


@functools.cache
def _loop():
    tokens = queue.SimpleQueue()

    async def idle():
        tokens.put(trio.lowlevel.current_trio_token())
        await trio.sleep_forever()

    threading.Thread(target=trio.run, args=[idle], daemon=True).start()
    return tokens.get()


def call(function, *args, **options):
    """Awaits from plain code, on one trio loop: starting a loop for each call is slow."""
    return trio.from_thread.run(functools.partial(function, *args, **options), trio_token=_loop())


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s: {condition}"
        time.sleep(0.01)
    return value


def errno_of(function, *args):
    with pytest.raises(OSError) as caught:
        function(*args)
    return caught.value.errno


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return True


def _pid_of_daemon(run):
    """Its pid as this process sees it, which in a sidecar is not the one that it reports."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(protocol.address(run))
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return struct.unpack("iII", peer)[0]


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def tree(folder):
    """Files as their bytes, folders as None, symlinks as ("->", target)."""
    found = {}
    for top, folders, files in os.walk(folder):
        for path in (Path(top, name) for name in folders + files):
            key = str(path.relative_to(folder))
            if path.is_symlink():
                found[key] = ("->", os.readlink(path))
            else:
                found[key] = None if path.is_dir() else path.read_bytes()
    return found


class Store:
    """The outside writer and observer. Paths are in the base `kb` unless `base` says otherwise."""

    def __init__(self, url, folder, database=None):
        self.url = url
        self.folder = folder
        self.database = database or Postgres(url)
        self.env = os.environ | {
            "KBFS_DATABASE_URL": url,
            "KBFS_HOME": str(folder / "home"),
            "PATH": f"{Path(KBFS).parent}:{os.environ['PATH']}",
            "LC_ALL": "C.UTF-8",
        }
        self._mounts = []
        self._servers = []
        self.mode = "mount"  # or "copy", or "unwatched" for a copy with no watcher
        self.has_sidecar = False

    def do(self, function, *args, **options):
        return call(function, self.database, *args, **options)

    def api(self, method, *args, **options):
        return call(method, AsyncStore(Session(self.database)), *args, **options)

    def sql(self, query, *args):
        return [tuple(row) for row in call(self.database.pool.rows, query, *args)]

    def start(self, *args, env=None, prefix=(), setup="", fork=FORK, **options):
        """Starts `kbfs`, with the options of `subprocess.Popen`. It is a fork of a server that has
        run the code `setup`, unless `fork`, a prefix or the environment calls for a new Python."""
        env = env or {}
        if "KBFS_DATABASE_URL" in env:
            env = {"KBFS_URL": ""} | env
        if not fork or prefix or any(name.startswith(("PYTHON", "LC_")) for name in env):
            code = f"{setup}\n{env.get(forking.PATCH_VARIABLE, '')}".strip()
            env = (self.with_fault(code) if code else {}) | env
            return subprocess.Popen([*prefix, KBFS, *args], env=self.env | env, **options)
        return forking.Process(forking.server(setup), "kbfs", *args, env=self.env | env, **options)

    def cli(self, *args, stdin=b"", code=0, **options):
        """Runs `kbfs` to its end. `code` is the exit code that it must have, or None for any."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.start(*args, **pipes, **options) as process:
            try:
                streams = process.communicate(as_bytes(stdin))
            except BaseException:
                process.kill()
                raise
        done = subprocess.CompletedProcess(args, process.returncode, *streams)
        done.out, done.err = (x.decode(errors="replace") for x in (done.stdout, done.stderr))
        assert "Traceback" not in done.err, done.err
        assert code is None or done.returncode == code, done.err
        return done

    def serve(self, *flags, port=0, env=None):
        """Starts `kbfs serve`, until the store is closed."""
        self._servers.append(server := Server(self, port, *flags, env=env))
        return server

    def token(self, **grant):
        return self.api(AsyncStore.create_token, **grant).token

    def go_remote(self, **grant):
        """Sends all later commands and runs through a server, with the owner's token or another."""
        server = self.serve()
        self.env |= {"KBFS_URL": server.url, "KBFS_TOKEN": self.token(**grant or {"owner": True})}
        return server

    def json(self, *args, **options):
        return json.loads(self.cli("--json", *args, **options).stdout)

    def seed(self, files, base="kb", agents=("ann", "bob"), **link):
        self.do(bases.create_base, base, exist_ok=True)
        for agent in agents:
            self.api(AsyncStore.link, agent, base, **link)
        if len(files) < 20:
            for path, data in files.items():
                self.put(path, data, base)
            return
        if len(files) >= 1000:  # or it would get an index, and its runs would work on that
            self.sql(
                "insert into kbfs.index_choices select id, false from kbfs.bases where name = $1 "
                "on conflict do nothing",
                base,
            )
        source = self.folder / f"seed-{base}"
        for path, data in files.items():
            (source / path).parent.mkdir(parents=True, exist_ok=True)
            (source / path).write_bytes(as_bytes(data))
        self.cli("import", base, source)

    def put(self, path, data, base="kb"):
        return self.do(operations.write, f"{base}/{path}", as_bytes(data), force=True)

    def rm(self, path):
        self.do(operations.remove, f"kb/{path}", recursive=True)

    def mv(self, old, new):
        self.do(operations.move, f"kb/{old}", f"kb/{new}", force=True)

    def ls(self, base="kb"):
        return call(paths.documents_below, self.do(Reader.open, base), Ref(base, ()))

    def bytes(self, path, version=None, base="kb"):
        return self.do(operations.read, f"{base}/{path}", version=version).data

    def text(self, path, version=None, base="kb"):
        return self.bytes(path, version, base).decode()

    def texts(self, base="kb"):
        return {path: self.text(path, base=base) for path in self.ls(base)}

    def folders(self):
        query = "select kbfs.path_of(base_id, id) from kbfs.nodes where live and kind = 'folder'"
        return sorted(path for (path,) in self.sql(query) if path)

    def names_ever(self):
        """Every name in the store, its history and its trash."""
        query = "select name from kbfs.nodes union select name from kbfs.history"
        return {name for (name,) in self.sql(query) if name}

    def rows(self):
        """Changes if any row about documents is written, even to the same values."""
        tables = ("bases", "nodes", "history", "blobs", "conflicts", "holds", "journal")
        parts = (f"select '{t}', xmin::text, ctid::text from kbfs.{t}" for t in tables)
        return sorted(self.sql(" union all ".join(parts)))

    def conflicts(self, closed_too=False):
        return call(self.database.conflicts, closed_too=closed_too)

    def kinds(self):
        return [(each.kind, each.path, each.state) for each in self.conflicts(closed_too=True)]

    def refused(self, conflict):
        return self.cli("conflicts", "show", str(conflict.id), "--refused").stdout

    def holds(self):
        return call(self.database.holds)

    def turn(self, script, agent="ann"):
        """Runs a script as one whole run, and gives its id."""
        mount = self.mount(agent)
        mount.sh(script)
        return mount.unmount().run

    def export(self, *flags):
        folder = self.folder / f"export {len(list(self.folder.glob('export *')))}"
        self.cli("export", "kb", folder, *flags)
        return folder

    def journal_size(self):
        return self.sql("select count(*) from kbfs.journal")[0][0]

    def mount_point(self):
        folder = self.folder / f"mount {len(list(self.folder.glob('mount *')))}"
        folder.mkdir()
        return folder

    def mount(self, agent="ann", *flags, at=None, env=None):
        at = at or self.mount_point()
        if self.mode != "mount":
            flags += ("--copy",)
        setups = [NO_WATCHER] * (self.mode == "unwatched") + [NEW_PID_NAMESPACE] * self.has_sidecar
        options = {"setup": "\n".join(setups)} if setups else {}
        if self.has_sidecar:
            options["fork"] = True  # the server is the first process, which keeps the namespace
        ready = self.json("mount", agent, at, *flags, env=env, **options)
        if self.has_sidecar:
            ready["pid"] = _pid_of_daemon(ready["run"])
        self._mounts.append(mount := Mount(self, at, ready))
        return mount

    def keep_a_cache(self):
        """Names a folder for the cache of all later runs, and gives it."""
        self.env["KBFS_CACHE"] = str(folder := self.folder / "cache")
        return folder

    def with_patch(self, code):
        """An environment in which `kbfs` and its daemon run this code first. They may be forks, so
        it must work after kbfs has been imported."""
        return {forking.PATCH_VARIABLE: code}

    def with_fault(self, code):
        """An environment in which each new Python runs this code before it imports anything."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(folder)}

    def close(self):
        for mount in self._mounts:
            mount.clean_up()
        for server in self._servers:
            server.stop()
        for left in mounts.all_mounts():
            if left.path.is_relative_to(self.folder):
                left.detach()
        for mount in self._mounts:
            assert mount.may_log_traceback or "Traceback" not in mount.log(), mount.log()


class Server:
    """A `kbfs serve` for clients with tokens."""

    def __init__(self, store, port, *flags, env):
        self._log = Path(tempfile.mkstemp(".log", "serve", store.folder)[1])
        with self._log.open("w") as log:
            streams = {"stdout": subprocess.PIPE, "stderr": log}
            self.process = store.start(
                "--json", "serve", f"--port={port}", *flags, env=env, setup=WITH_THE_PAGE, **streams
            )
        told = json.loads(self.process.stdout.readline() or pytest.fail(self._log.read_text()))
        self.url, _, self.page_token = told["url"].partition("/?token=")
        self.port = port or int(self.url.rpartition(":")[2])
        if "--public-url" in flags:
            self.url = f"http://127.0.0.1:{port}"

    def log(self):
        return self._log.read_text()

    def stop(self):
        with self.process:
            self.process.kill()
        assert "Traceback" not in self._log.read_text(), self._log.read_text()


class Mount:
    def __init__(self, store, root, ready):
        self.store = store
        self.root = root
        self.kb = root / "kb"
        self.run, self.pid, self.bases = ready["run"], ready["pid"], ready["bases"]
        self._log = Path(ready["log"])
        self.may_log_traceback = False

    def sh(self, script, ok=True):
        """Runs bash in the base `kb`. `ok` is whether it must succeed, or None for either."""
        done = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=self.kb,
            env=self.store.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        assert ok is None or (done.returncode == 0) == ok, (script, done.stdout, done.stderr)
        return done.stdout if ok else done.stdout + done.stderr

    def sees(self, path, text):
        """Waits until an outside change shows; None for a name that is free."""

        def shown():
            try:
                return (self.kb / path).read_text()
            except FileNotFoundError:
                return None

        wait_for(lambda: shown() == text)

    def catch_up(self):
        """Returns when a copy's run has seen all that was done. A search tells it nothing."""
        nothing = Sieve([b"no document has this"], False)
        run = places.at(self.root)
        list(client.search(run, Ref("kb", ()), nothing, names_all=False, paths=EVERY_PATH))

    def status(self):
        return client.status(self.root, only_new=False)

    def log(self):
        return self._log.read_text()

    def unmount(self):
        return client.unmount(self.root)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        wait_for(lambda: is_gone(self.pid))

    def clean_up(self):
        if is_gone(self.pid):
            return
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGCONT)
            os.kill(self.pid, signal.SIGTERM)
        try:
            wait_for(lambda: is_gone(self.pid), 30)
        finally:
            if not is_gone(self.pid):
                self.kill()
