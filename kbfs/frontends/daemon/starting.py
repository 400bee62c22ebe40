"""Starts a run's daemon, and waits for its end. It loads neither trio nor pyfuse3."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from kbfs import settings
from kbfs.frontends.copy import marker
from kbfs.frontends.daemon import inside, places, protocol, spawning
from kbfs.frontends.fuse import mounts, needs
from kbfs.model.errors import KbfsError, Remedy
from kbfs.model.reports import Report
from kbfs.store.http.address import Token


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
        **protocol.token_fields(settings.token_for(url, token)),
    )
    return Daemon(options, on_spawn)


def _prepare(folder: Path, *, copy: bool) -> None:
    """Checks that a run at this folder can work, and clears a dead mount."""
    if not copy:
        needs.check_fuse()
        needs.check_right_to_mount()
        needs.check_temporary_folder()
        needs.check_kernel()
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
        needs.check_mount_point(folder)


class Daemon:
    """A daemon that this process has started."""

    def __init__(
        self, options: protocol.MountOptions, on_spawn: Callable[["Daemon"], None]
    ) -> None:
        self.options = options
        self._process = spawning.take()
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        try:
            with contextlib.suppress(BrokenPipeError):  # it has died, which `decode` reports
                self._input.write(protocol.encode(options._asdict()))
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
        with contextlib.suppress(BrokenPipeError), self._process:
            pass
