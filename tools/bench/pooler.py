"""PgBouncer in transaction mode, before a private server."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from kbfs.store.private import PrivateServer
from tools.bench.rig import wait_for


@contextlib.contextmanager
def pooler(server: PrivateServer, url: str, pool_size: int) -> Iterator[str]:
    """`url` is the server's own. It gives the same through the pooler."""
    password = urlsplit(url).password
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or "pgbouncer"
    with tempfile.TemporaryDirectory() as name:
        folder, as_root = Path(name), os.geteuid() == 0
        if as_root:
            shutil.chown(folder, "nobody")
        # The pooler's user cannot enter the server's folder.
        os.link(server.sockets / ".s.PGSQL.5432", folder / ".s.PGSQL.5432")
        (folder / "users").write_text(f'"kbfs" "{password}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host={folder} port=5432\n[pgbouncer]\npool_mode = transaction\n"
            f"default_pool_size = {pool_size}\nmax_client_conn = 500\nunix_socket_dir = {folder}\n"
            f"listen_port = 6432\nauth_type = scram-sha-256\nauth_file = {folder}/users\n"
        )
        user = ["--user", "nobody"] if as_root else []
        with subprocess.Popen([program, "--quiet", *user, folder / "ini"]) as process:
            try:
                wait_for((folder / ".s.PGSQL.6432").exists, 20)
                yield f"postgresql://kbfs:{password}@/postgres?host={folder}&port=6432"
            finally:
                process.kill()
