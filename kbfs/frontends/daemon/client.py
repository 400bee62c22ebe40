"""Starts, asks and ends a run's daemon. It loads neither trio nor pyfuse3."""

import contextlib
import dataclasses
import io
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from kbfs import settings
from kbfs.frontends.copy import marker
from kbfs.frontends.daemon import inside, places, protocol
from kbfs.frontends.daemon.places import Served
from kbfs.frontends.fuse import mounts
from kbfs.model.errors import KbfsError, Remedy, Unknown
from kbfs.model.names import Ref
from kbfs.model.records import Checkpoint, Report
from kbfs.model.texts import Part
from kbfs.search.globs import EVERY_PATH, PathFilter
from kbfs.search.sieve import Sieve
from kbfs.store.http.address import Token, read_token

_GIVEN_ON_STDIN = (settings.URL_VARIABLE, settings.TOKEN_VARIABLE)


def start(
    agent: str,
    folder: Path,
    url: str | None,
    *,
    token: Token | None = None,
    copy: bool = False,
    live: bool = False,
    uid: int | None = None,
    gid: int | None = None,
    trust_reads: bool = False,
    label: str | None = None,
    tied: bool = False,
    on_spawn: Callable[["Daemon"], None] = lambda daemon: None,
) -> "Daemon":
    """Starts a daemon, and returns once its folder is ready. A `tied` run ends when this process
    does. `on_spawn` gets the daemon at once, so that another thread can stop a long first copy."""
    if uid not in (None, os.geteuid()) and os.geteuid() != 0:
        raise KbfsError("Only root can mount for another user.").advising(Remedy.DROP_UID)
    if copy and trust_reads:
        raise KbfsError("A copy sees no reads.").advising(Remedy.DROP_TRUST_READS)
    if not url:
        inside.refuse_an_agent(starting_at=folder)
    _prepare(folder, copy=copy)
    url = settings.database_url(url)
    options = protocol.MountOptions(
        url=url,
        agent=agent,
        path=str(folder.resolve()),
        uid=os.geteuid() if uid is None else uid,
        gid=gid if gid is not None else os.getegid() if uid is None else uid,
        timeout=settings.timeout(),
        lease=settings.lease(),
        logs=str(settings.home() / "logs"),
        cache=str(settings.cache_file() or ""),
        cache_size=settings.cache_size(),
        copy=copy,
        live=live,
        trust_reads=trust_reads,
        label=label,
        tied=tied,
        **_fields(settings.token_for(url, token)),
    )
    return Daemon(options, on_spawn)


def _fields(token: Token | None) -> dict[str, Any]:
    text, file = ("", str(token)) if isinstance(token, Path) else (token or "", "")
    return {"token": text, "token_file": file}


def _prepare(folder: Path, *, copy: bool) -> None:
    """Checks that a run at this folder can work, and clears a dead mount."""
    if not copy:
        mounts.check_fuse()
        mounts.check_right_to_mount()
        mounts.check_temporary_folder()
        mounts.check_kernel()
    while mount := mounts.mounted_at(folder):
        if not mount.is_dead():
            raise KbfsError(f"{folder} is mounted already; end that run with `kbfs unmount` first.")
        mount.detach()
    if copy:
        if outer := places.around(folder.resolve().parent):
            raise KbfsError(f"{folder} is inside the run at {outer.path}; give another folder.")
        os.close(marker.claim(folder))
    elif marker.is_copy(folder):
        raise KbfsError(f"{folder} holds a copy.").advising(Remedy.KEEP_COPY)
    else:
        mounts.check_mount_point(folder)


class Daemon:
    """A daemon that this process has started."""

    def __init__(
        self, options: protocol.MountOptions, on_spawn: Callable[["Daemon"], None]
    ) -> None:
        self.options = options
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "kbfs.frontends.daemon"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={k: v for k, v in os.environ.items() if k not in _GIVEN_ON_STDIN},
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        try:
            self._input.write(protocol.encode(dataclasses.asdict(options)))
            self._input.flush()
            on_spawn(self)
            self.ready = protocol.decode(self._output.readline())
            inside.started.add(self.ready["run"])
        except BaseException:
            self.stop()
            self._reap()
            raise

    def stop(self) -> None:
        self._process.terminate()

    def wait(self) -> Report:
        """Waits until the run has ended, by whatever cause."""
        line = self._output.readline()
        self._reap()
        inside.started.discard(self.ready["run"])
        if not line and (left := places.at(Path(self.options.path))) and left.is_dead():
            left.detach()
        return Report(**protocol.decode(line))

    def _reap(self) -> None:
        with self._process:
            pass


def unmount(folder: Path) -> Report:
    return Report(**ask(_found(places.at(folder), folder), "unmount"))


def status(folder: Path, *, only_new: bool) -> dict[str, Any]:
    mount = _found(places.at(folder) or places.around(folder), folder)
    return ask(mount, "news" if only_new else "status")


def checkpoint(folder: Path) -> Checkpoint:
    return Checkpoint(
        **ask(_found(places.at(folder) or places.around(folder), folder), "checkpoint")
    )


def give_token(folder: Path, token: Token) -> str:
    """Lets the run at a folder go on with another token, and gives the run's id."""
    read_token(token)
    return str(ask(_found(places.at(folder), folder), "token", **_fields(token))["run"])


def saw(mount: Served, path: Path, shown: bytes | str) -> bool:
    """Tells the run that the model was shown this content of a file, and returns whether some
    version of the document has that content. A relative path starts at the run's folder."""
    real = Path(os.path.realpath(mount.path / path))
    if mount.path not in real.parents[1:]:
        return False
    ref, is_text = real.relative_to(mount.path), isinstance(shown, str)
    data = shown.encode(errors="replace") if isinstance(shown, str) else shown
    try:
        return bool(ask(mount, "saw", io.BytesIO(data), ref=str(ref), is_text=is_text)["found"])
    except Unknown:  # it is in no base
        return False


def _found(mount: Served | None, folder: Path) -> Served:
    if mount is None:
        raise Unknown(f"Nothing of kbfs is mounted at {folder}; give the folder of a mount.")
    return mount


def search(
    mount: Served, ref: Ref, sieve: Sieve, *, names_all: bool, paths: PathFilter = EVERY_PATH
) -> Iterator["Sent"]:
    """The run's documents that may pass the sieve."""
    needles = [needle.hex() for needle in sieve.needles]
    details = {"needles": needles, "ignore_case": sieve.ignore_case, "names_all": names_all}
    return documents(mount, "search", ref=str(ref), paths=paths, **details)


class Sent(NamedTuple):
    """A document from the daemon, in the fields that `Matcher.add` takes."""

    path: str
    data: bytes
    parts: list[Part]
    seen: bytes


def documents(mount: Served, do: str, **details: object) -> Iterator[Sent]:
    """Asks for documents."""
    with _answers(mount, {"do": do} | details) as answers:
        blocks = []
        while message := protocol.decode(answers.readline()):
            if "size" in message:
                blocks.append(answers.read(message["size"]))
            else:
                parts = [Part(*each) for each in message.get("parts", ())]
                yield Sent(
                    message["path"], b"".join(blocks), parts, message.get("seen", "").encode()
                )
                blocks = []


def ask(mount: Served, do: str, body: IO[bytes] | None = None, **details: object) -> dict[str, Any]:
    """Sends one request, followed by the bytes of `body`, and gives its answer."""
    with _answers(mount, {"do": do} | details, body) as answers:
        return protocol.decode(answers.readline())


@contextlib.contextmanager
def _answers(
    mount: Served, request: dict[str, object], body: IO[bytes] | None = None
) -> Iterator[IO[bytes]]:
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answers:
        try:
            connection.connect(protocol.address(mount.run))
            connection.sendall(protocol.encode(request))
            if body:
                with contextlib.suppress(ConnectionError):  # the daemon has refused it early
                    body.seek(0)
                    connection.sendfile(body)
                    connection.shutdown(socket.SHUT_WR)
            yield answers
            return
        except ConnectionError:
            pass
    if not mount.is_dead():
        raise KbfsError(
            f"The daemon of {mount.path} cannot be reached; run the command where it was mounted."
        )
    if request["do"] == "unmount":
        mount.detach()
    raise KbfsError(
        f"The daemon of {mount.path} was killed; its closed writes are stored, and `kbfs recover` "
        "or the next mount will hold its deletions and renames."
    )
