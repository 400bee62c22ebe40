"""The private Postgres: this machine's own binaries, under KBFS_HOME, on a Unix socket only."""

import contextlib
import errno
import fcntl
import hashlib
import os
import pwd
import secrets
import shutil
import socket
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from kbfs.model.errors import KbfsError

DEBIAN_VERSIONS = Path("/usr/lib/postgresql")
_SOCKET_NAME = ".s.PGSQL.5432"
_MAX_SOCKET_PATH = 107
_SETTINGS = """
listen_addresses = ''
port = 5432
unix_socket_permissions = 0777
log_min_error_statement = panic
log_error_verbosity = terse
"""


def find_binaries(major: str | None = None) -> Path:
    """The folder with initdb and pg_ctl: from PATH, or else Debian's newest."""
    on_path = shutil.which("pg_ctl")
    folders = [Path(on_path).resolve().parent] if on_path else []
    debian = [p for p in DEBIAN_VERSIONS.glob("*/bin") if p.parent.name.isdigit()]
    folders += sorted(debian, key=lambda path: -int(path.parent.name))
    for folder in folders:
        complete = all((folder / name).exists() for name in ("initdb", "pg_ctl", "postgres"))
        if complete and (major is None or _major_version(folder) == major):
            return folder
    if major:
        raise KbfsError(
            f"The private store was made by Postgres {major}, which is not on this machine; "
            f"install it (`apt install postgresql-{major}`)."
        )
    raise KbfsError(
        "No Postgres server is installed; install one (`apt install postgresql`), "
        "or set KBFS_DATABASE_URL to use one elsewhere."
    )


def _major_version(binaries: Path) -> str:
    banner = subprocess.run([binaries / "pg_ctl", "--version"], capture_output=True, check=False)
    return banner.stdout.decode().partition(") ")[2].partition(".")[0]


class PrivateServer:
    """Starts and stops the server of one KBFS_HOME. As root, the server runs as another user, who
    may be unable to pass through the folders above it. It gets its folders as open descriptors, so
    no permission needs to be widened."""

    def __init__(self, home: Path) -> None:
        self._home = home.absolute()
        self._folder = self._home / "postgres"
        self._password_file = self._home / "password"
        self.data = self._folder / "data"
        self.log = self._folder / "server.log"
        self.sockets = self._folder
        self._passed: list[int] = []
        if len(os.fsencode(self._folder / _SOCKET_NAME)) > _MAX_SOCKET_PATH or "," in str(home):
            digest = hashlib.sha256(os.fsencode(self._folder)).hexdigest()[:16]
            self.sockets = Path(f"/tmp/kbfs-{os.getuid()}-{digest}")

    @property
    def url(self) -> str:
        password = self._password_file.read_text().strip()
        return f"postgresql://kbfs:{password}@/postgres?host={quote(str(self.sockets))}&port=5432"

    def is_running(self) -> bool:
        if not self._owns(self.sockets):
            return False
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)  # a frozen server's queue may be full
            return probe.connect_ex(str(self.sockets / _SOCKET_NAME)) in (0, errno.EAGAIN)

    def start(self) -> str:
        """Makes the store if need be, starts it unless it runs, and returns its URL."""
        try:
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._locked():
                if not self.is_running():
                    self._start()
            return self.url
        except OSError as error:
            raise KbfsError(
                f"The private store cannot be kept in {self._home} ({error.strerror}); "
                "set KBFS_HOME to a folder that you can write to."
            ) from None

    def stop(self, mode: str = "fast") -> bool:
        if not self.is_running():
            return False
        with self._locked(), self._descriptor(self._folder) as here:
            self._run("pg_ctl", "stop", "-D", f"{here}/data", "-m", mode)
        if self.sockets != self._folder:
            shutil.rmtree(self.sockets, ignore_errors=True)
        return True

    def _start(self) -> None:
        self.binaries()
        for folder in {self._folder, self.sockets}:
            self._make_private(folder)
        with self._descriptor(self._folder) as here, self._descriptor(self.sockets) as sockets:
            if not self.data.exists():
                self._initialise(here)
            self._run(
                *("pg_ctl", "start", "-D", f"{here}/data", "-l", f"{here}/{self.log.name}"),
                *("-t", "300", "-o", f"-k {sockets}"),
            )

    def _initialise(self, here: str) -> None:
        """Builds the cluster aside, so that an interrupted attempt is never taken for a store."""
        password = secrets.token_hex(24)
        self._password_file.touch(0o600)
        self._password_file.write_text(password)
        fresh, handover = self._folder / "fresh", self._folder / "handover"
        shutil.rmtree(fresh, ignore_errors=True)
        self._make_private(fresh)
        handover.write_text(password)
        handover.chmod(0o444)  # its folder is private
        try:
            self._run(
                *("initdb", "-D", f"{here}/fresh", "-U", "kbfs", "-E", "UTF8", "--locale=C"),
                *("--auth=scram-sha-256", f"--pwfile={here}/handover", "--data-checksums"),
            )
        finally:
            handover.unlink()
        with (fresh / "postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS)
        fresh.rename(self.data)

    def binaries(self) -> Path:
        version = self.data / "PG_VERSION"
        return find_binaries(version.read_text().strip() if version.exists() else None)

    def _user(self) -> tuple[int, int]:
        if os.geteuid() != 0:
            return os.geteuid(), os.getegid()
        with contextlib.suppress(OSError):
            if (made := self.data.stat()).st_uid:
                return made.st_uid, made.st_gid
        for name in ("postgres", "nobody"):
            with contextlib.suppress(KeyError):
                return pwd.getpwnam(name)[2:4]
        return 65534, 65534

    def _owns(self, folder: Path) -> bool:
        """Someone else could have made the folder in /tmp first, to be handed the password."""
        try:
            found = folder.lstat()
        except OSError:
            return False
        return stat.S_ISDIR(found.st_mode) and found.st_uid == self._user()[0]

    def _make_private(self, folder: Path) -> None:
        with contextlib.suppress(FileExistsError):
            folder.mkdir(0o700)
            os.chown(folder, *self._user())
        if not self._owns(folder):
            raise KbfsError(f"{folder} belongs to another user; remove it or change KBFS_HOME.")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with (self._home / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextlib.contextmanager
    def _descriptor(self, folder: Path) -> Iterator[str]:
        descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
        self._passed.append(descriptor)
        try:
            yield f"/proc/self/fd/{descriptor}"
        finally:
            self._passed.remove(descriptor)
            os.close(descriptor)

    def _run(self, program: str, *args: str) -> None:
        user, group = self._user()
        as_root = os.geteuid() == 0
        done = subprocess.run(
            [self.binaries() / program, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
            cwd="/",
            env={"PATH": os.defpath, "LC_ALL": "C"},
            pass_fds=self._passed,
            user=user if as_root else None,
            group=group if as_root else None,
            extra_groups=[] if as_root else None,
        )
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise KbfsError(f"The private Postgres failed ({reason}); see {self.log}.")
