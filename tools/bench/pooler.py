"""PgBouncer in transaction mode, before private servers."""

import contextlib
import os
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from kbfs.store.postgres.private import PrivateServer
from tools.bench.rig import wait_for

_FIRST_PORT = 5432


class Pooler(NamedTuple):
    """A running PgBouncer."""

    pid: int
    urls: dict[str, str]  # for each store


def allow_many_files() -> None:
    """Lets this process, and those that it starts, open as many as the machine allows."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextlib.contextmanager
def pooler(server: PrivateServer, url: str, pool_size: int) -> Iterator[str]:
    """`url` is the server's own. It gives the same through the pooler."""
    password = urlsplit(url).password or ""
    settings = f"default_pool_size = {pool_size}\nmax_client_conn = 500\nauth_type = scram-sha-256"
    with _running([server], ["* ="], settings, password) as (_, query):
        yield f"postgresql://kbfs:{password}@/postgres?{query}"


@contextlib.contextmanager
def router(
    stores: Mapping[str, tuple[PrivateServer, str]], pool_size: int, clients: int = 500
) -> Iterator[Pooler]:
    """Serves each store under its name, given its server and its own URL there."""
    servers, urls = zip(*stores.values(), strict=True)
    databases = [
        f"{name} = dbname={url.path[1:]} user={url.username} password={url.password}"
        for name, url in zip(stores, map(urlsplit, urls), strict=True)
    ]
    # SCRAM would cost each of thousands of clients several milliseconds, of the same cores.
    settings = f"default_pool_size = {pool_size}\nmax_client_conn = {clients}\nauth_type = md5"
    password = os.urandom(12).hex()
    with _running(servers, databases, settings, password) as (pid, query):
        yield Pooler(
            pid, {name: f"postgresql://kbfs:{password}@/{name}?{query}" for name in stores}
        )


@contextlib.contextmanager
def _running(
    servers: Sequence[PrivateServer], databases: Sequence[str], settings: str, password: str
) -> Iterator[tuple[int, str]]:
    """Gives the pooler's process, and the query of its URLs."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or "pgbouncer"
    with tempfile.TemporaryDirectory() as name:
        folder, as_root = Path(name), os.geteuid() == 0
        if as_root:
            shutil.chown(folder, "nobody")
        lines = ["[databases]"]
        for port, (server, database) in enumerate(
            zip(servers, databases, strict=True), _FIRST_PORT
        ):
            # The pooler's user cannot enter the server's folder.
            os.link(server.sockets / ".s.PGSQL.5432", folder / f".s.PGSQL.{port}")
            lines.append(f"{database} host={folder} port={port}")
        lines += ["[pgbouncer]", "pool_mode = transaction", "listen_port = 6432", settings]
        lines += [f"unix_socket_dir = {folder}", f"auth_file = {folder}/users", ""]
        (folder / "users").write_text(f'"kbfs" "{password}"\n')
        (folder / "ini").write_text("\n".join(lines))
        user = ["--user", "nobody"] if as_root else []
        with subprocess.Popen([program, "--quiet", *user, folder / "ini"]) as process:
            try:
                wait_for((folder / ".s.PGSQL.6432").exists, 20)
                yield process.pid, f"host={folder}&port=6432"
            finally:
                process.kill()
