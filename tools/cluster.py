"""A throwaway cluster on loopback: etcd, three Postgres servers under Patroni, and PgBouncer.

Replication is strictly synchronous, so no commit is answered until a standby has it. The third
server is what lets writes go on while one is down.
"""

import contextlib
import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from kbfs.store.postgres.private import find_binaries

T = TypeVar("T")

HOST = "127.0.0.1"
# How long a silent primary keeps its place. Patroni allows no less.
LEADER_TTL = 20
_PATIENCE = 120
# Patroni calls this with the event and the server's new role.
_REDIRECT = """#!/bin/sh
case $2 in master | primary)
    printf '[databases]\\nkbfs = host={host} port={port}\\n' >primary.ini
    kill -HUP "$(cat pgbouncer.pid)"
esac
"""
_POOLER = """%include primary.ini
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
pidfile = pgbouncer.pid
pool_mode = transaction
auth_type = scram-sha-256
auth_file = users
; By default it waits 15 s after a failed login, even if there is a new primary by then.
server_login_retry = 1
"""


class Member(NamedTuple):
    """One Postgres server and its Patroni."""

    name: str
    port: int
    api_port: int


def wait_for(condition: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {_PATIENCE} s for {what}")
        time.sleep(0.25)
    return value


def _postmaster(data: Path) -> int:
    return int((data / "postmaster.pid").read_text().split()[0])


def _children(pid: int) -> list[int]:
    return [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def kill_postgres(data: Path) -> None:
    """Ends all of a server's processes at once, as a power cut would."""
    main = _postmaster(data)
    os.kill(main, signal.SIGSTOP)  # so that it starts no child that we miss
    processes = [*_children(main), main]
    for pid in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(Path(f"/proc/{pid}").exists() for pid in processes), "Postgres to die")


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in listeners]


class Cluster:
    """What `running_cluster` gives. `url` leads to the primary, through PgBouncer."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._password = secrets.token_hex(16)
        self._etcd_port, self._peer_port, self._pooler_port, *ports = _free_ports(9)
        self._members = {f"pg{n}": Member(f"pg{n}", *ports[2 * n : 2 * n + 2]) for n in range(3)}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._http = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.url = f"postgresql://kbfs:{self._password}@{HOST}:{self._pooler_port}/kbfs"
        self._user: dict[str, Any] = {}
        if os.geteuid() == 0:  # neither Postgres nor PgBouncer runs as root
            uid, gid = pwd.getpwnam("postgres")[2:4]
            self._user = {"user": uid, "group": gid, "extra_groups": []}

    def start(self) -> None:
        self._configure()
        clients, peers = (f"http://{HOST}:{port}" for port in (self._etcd_port, self._peer_port))
        self._spawn(
            *("etcd", "etcd", "--data-dir=etcd", f"--initial-cluster=default={peers}"),
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
        )
        self._spawn("pgbouncer", "pgbouncer", "pgbouncer.ini")
        wait_for(lambda: self._ask(self._etcd_port, "health"), "etcd")
        primary, _ = self.heal()
        superuser = f"host={HOST} port={primary.port} user=postgres dbname=postgres"
        subprocess.run(
            [find_binaries() / "psql", "-qX", "--set=ON_ERROR_STOP=1", superuser],
            input=f"create role kbfs login password '{self._password}';\n"
            "create database kbfs owner kbfs;",
            env={"PGPASSWORD": self._password},
            text=True,
            check=True,
        )

    def stop(self) -> None:
        for process in reversed(self._processes.values()):
            process.kill()
            process.wait()
        for name in self._members:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                kill_postgres(self.folder / name)

    def heal(self) -> tuple[Member, Member]:
        """Starts whichever Patroni is not running, and waits until both standbys stream. Gives the
        primary, and the synchronous standby."""
        for name in self._members:
            if name not in self._processes:
                self._spawn(name, "patroni", f"{name}.yml")
        return wait_for(self._healthy, "a primary with two standbys")

    def switch_over(self, primary: Member, standby: Member) -> None:
        change = {"leader": primary.name, "candidate": standby.name}
        address = f"http://{HOST}:{primary.api_port}/switchover"
        self._http.open(address, json.dumps(change).encode(), _PATIENCE).close()

    def cut_off(self, primary: Member) -> None:
        """From now on its clients reach it, but nothing that it commits reaches a standby."""
        for pid in _children(_postmaster(self.folder / primary.name)):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if b"walsender" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(pid, signal.SIGSTOP)

    def kill(self, member: Member, *, patroni_too: bool) -> None:
        """Without its Patroni, a primary is replaced only when its `LEADER_TTL` is over."""
        if patroni_too:
            patroni = self._processes.pop(member.name)
            patroni.kill()
            patroni.wait()
        kill_postgres(self.folder / member.name)

    def promotion_of(self, standby: Member, after: float) -> float:
        """Waits until the standby is promoted, and gives the time of that. Postgres starts a new
        timeline then, and writes a file for it."""
        wal = self.folder / standby.name / "pg_wal"

        def promoted() -> float | None:
            times = (each.stat().st_mtime for each in wal.glob("*.history"))
            return min((at for at in times if at > after), default=None)

        return wait_for(promoted, "a new primary")

    def _healthy(self) -> tuple[Member, Member] | None:
        for member in self._members.values():
            standbys = self._ask(member.api_port, "primary").get("replication", [])
            if [each["state"] for each in standbys] == ["streaming"] * 2:
                for standby in self._members.values():
                    if self._ask(standby.api_port, "synchronous"):
                        return member, standby
        return None

    def _ask(self, port: int, question: str) -> dict[str, Any]:
        """Patroni says no by its status, and that gives an empty answer, as silence does."""
        try:
            with self._http.open(f"http://{HOST}:{port}/{question}", timeout=5) as answer:
                return dict(json.load(answer))
        except OSError:
            return {}

    def _spawn(self, name: str, program: str, *args: str) -> None:
        path = f"{os.environ['PATH']}:/usr/sbin"
        with (self.folder / f"{name}.log").open("a") as log:
            self._processes[name] = subprocess.Popen(
                [shutil.which(program, path=path) or program, *args],
                cwd=self.folder,
                env={"PATH": os.defpath, "HOME": str(self.folder), "LC_ALL": "C.UTF-8"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must leave it up until the mounts have ended
                **self._user,
            )

    def _configure(self) -> None:
        files = {
            "pgbouncer.ini": _POOLER.format(host=HOST, port=self._pooler_port),
            "primary.ini": "[databases]\n",
            "users": f'"kbfs" "{self._password}"\n',
        }
        for member in self._members.values():
            files[f"{member.name}.yml"] = json.dumps(self._patroni_settings(member))
            files[f"{member.name}.sh"] = _REDIRECT.format(host=HOST, port=member.port)
        for name, text in files.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o700)
        if self._user:
            for path in (self.folder, *self.folder.iterdir()):
                os.chown(path, self._user["user"], self._user["group"])

    def _patroni_settings(self, member: Member) -> dict[str, Any]:
        api, address = f"{HOST}:{member.api_port}", f"{HOST}:{member.port}"
        redirect = str(self.folder / f"{member.name}.sh")
        shared = {
            "ttl": LEADER_TTL,
            "loop_wait": 1,
            "retry_timeout": 5,
            "primary_start_timeout": 0,  # a crashed primary is replaced, not restarted
            "synchronous_mode": True,
            "synchronous_mode_strict": True,
            "postgresql": {
                "use_pg_rewind": True,
                "parameters": {"wal_retrieve_retry_interval": "200ms", "wal_keep_size": "512MB"},
                "pg_hba": [
                    f"host {to} all {HOST}/32 scram-sha-256" for to in ("all", "replication")
                ],
            },
        }
        return {
            "scope": "kbfs",
            "name": member.name,
            "etcd3": {"host": f"{HOST}:{self._etcd_port}"},
            "restapi": {"listen": api, "connect_address": api},
            "watchdog": {"mode": "off"},  # it would reset the machine when Patroni is killed
            "bootstrap": {"dcs": shared, "initdb": [{"encoding": "UTF8"}, "data-checksums"]},
            "postgresql": {
                "listen": address,
                "connect_address": address,
                "data_dir": str(self.folder / member.name),
                "bin_dir": str(find_binaries()),
                "pgpass": str(self.folder / f"{member.name}.pgpass"),
                "authentication": {
                    "superuser": {"username": "postgres", "password": self._password},
                    "replication": {"username": "replicator", "password": self._password},
                },
                "parameters": {"unix_socket_directories": str(self.folder)},
                "basebackup": [{"checkpoint": "fast"}],
                "callbacks": {"on_start": redirect, "on_role_change": redirect},
            },
        }


@contextlib.contextmanager
def running_cluster() -> Iterator[Cluster]:
    """If anything fails, the servers' logs are kept, and the error says where."""
    with tempfile.TemporaryDirectory(prefix="kbfs-cluster.") as name:
        cluster = Cluster(Path(name))
        try:
            cluster.start()
            yield cluster
        except Exception as error:
            kept = tempfile.mkdtemp(prefix="kbfs-cluster-logs.")
            for log in cluster.folder.glob("*.log"):
                shutil.copy(log, kept)
            error.add_note(f"The cluster's logs are in {kept}.")
            raise
        finally:
            cluster.stop()
