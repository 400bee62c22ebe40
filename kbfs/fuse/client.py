"""Starts, asks and ends a mount's daemon. It loads neither trio nor pyfuse3."""

import dataclasses
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbfs.core.errors import Denied, KbfsError, Unknown
from kbfs.core.names import CONTROL_FOLDER, Ref
from kbfs.core.records import Report
from kbfs.core.sieve import Sieve
from kbfs.fuse import mounts, protocol


def prepare(folder: Path) -> Path:
    """Checks that a mount at this folder can work, and clears a dead one."""
    mounts.check_fuse()
    mounts.check_right_to_mount()
    while mount := mounts.mounted_at(folder):
        if not mount.is_dead():
            raise KbfsError(f"{folder} is mounted already; end that run with `kbfs unmount` first.")
        mount.detach()
    mounts.check_mount_point(folder)
    return folder.resolve()


class Daemon:
    """Returns once the mount is ready."""

    def __init__(self, options: protocol.MountOptions, environment: dict[str, str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "kbfs.fuse"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._input.write(protocol.encode(dataclasses.asdict(options)))
        self._input.flush()
        self.ready = protocol.decode(self._output.readline())

    def stop(self) -> None:
        self._process.terminate()

    def wait(self) -> Report:
        """Until the run has ended, by whatever cause."""
        line = self._output.readline()
        self._process.wait()
        return Report(**protocol.decode(line))


def unmount(folder: Path) -> Report:
    return Report(**_ask(folder, "unmount"))


def status(folder: Path, *, only_new: bool) -> dict[str, Any]:
    return _ask(folder, "news" if only_new else "status")


def empty(mount: mounts.Mount, base: str) -> dict[str, Any]:
    """As the mount's agent, with no credential of its own."""
    if base not in os.listdir(mount.path):
        raise Unknown(f'There is no base "{base}" in {mount.path}; name one of its folders.')
    try:
        with (mount.path / CONTROL_FOLDER / "empty").open("r+b", buffering=0) as control:
            control.write(base.encode())
            answer: dict[str, Any] = json.loads(os.pread(control.fileno(), 4096, 0))
    except OSError as error:
        raise Denied(
            f'This run cannot empty "{base}" ({error.strerror}); ask the base\'s owner.'
        ) from None
    return answer


def search(
    mount: mounts.Mount, ref: Ref, sieve: Sieve, *, names_all: bool
) -> Iterator[tuple[str, bytes]]:
    """The paths and bytes of the run's documents that may pass the sieve."""
    request = {
        "do": "search",
        "ref": str(ref),
        "needles": [needle.hex() for needle in sieve.needles],
        "ignore_case": sieve.ignore_case,
        "names_all": names_all,
    }
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answers:
        try:
            connection.connect(mount.address)
            connection.sendall(protocol.encode(request))
        except OSError:
            raise _unreachable(mount) from None
        blocks = []
        while message := protocol.decode(answers.readline()):
            if "size" in message:
                blocks.append(answers.read(message["size"]))
            else:
                yield message["path"], b"".join(blocks)
                blocks = []


def _unreachable(mount: mounts.Mount) -> KbfsError:
    return KbfsError(
        f"The daemon of {mount.path} cannot be reached; run the command where it was mounted."
    )


def _ask(folder: Path, request: str) -> dict[str, Any]:
    mount = mounts.mounted_at(folder) if request == "unmount" else mounts.mount_around(folder)
    if mount is None:
        raise Unknown(f"Nothing of kbfs is mounted at {folder}; give the folder of a mount.")
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(mount.address)
            connection.sendall(protocol.encode({"do": request}))
            with connection.makefile("rb") as answers:
                return protocol.decode(answers.readline())
        except OSError:
            pass
    if not mount.is_dead():
        raise _unreachable(mount)
    if request == "unmount":
        mount.detach()
    raise KbfsError(
        f"The daemon of {folder} was killed; its closed writes are stored, and `kbfs recover` "
        "or the next mount will hold its deletions and renames."
    )
