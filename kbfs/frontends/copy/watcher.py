"""Hears which names have changed. That is only a hint of where to look: a listing decides."""

import logging
import os
import time
from dataclasses import dataclass, field

log = logging.getLogger(__name__)

Name = tuple[int, str]  # with the key of its folder

_LONGEST_WAIT = 0.4
_REMEMBERED_SOURCES = 4


@dataclass
class Hints:
    """What the watcher has heard since the last look."""

    names: set[Name] = field(default_factory=set)
    # For a name that something was renamed to, where that had been; the latest first.
    sources: dict[Name, list[Name]] = field(default_factory=dict)
    # What had these names at the last look was:
    renamed: set[Name] = field(default_factory=set)
    deleted: set[Name] = field(default_factory=set)
    everything: bool = False


class Watcher:
    """Gathers hints from inotify, where there is any."""

    def __init__(self) -> None:
        # Whether each file that was heard of has been written to, and not yet closed.
        self.is_open: dict[Name, bool] = {}
        self.is_complete = True  # every folder is watched
        self.trouble: str | None = None  # why not, if the system has refused a watch
        self._hints = Hints()
        self._folders: dict[int, int] = {}  # watch -> key
        self._leaving: dict[int, tuple[list[Name], bool | None]] = {}  # by the rename's cookie
        self._since: float | None = None
        try:
            from inotify_simple import INotify, flags  # type: ignore[import-untyped]

            self._inotify: INotify | None = INotify(nonblocking=True)
        except (ImportError, OSError, AttributeError) as error:
            self._inotify = None
            self._give_up(error)
        else:
            self._flags = flags
            self._mask = (
                *(flags.MODIFY, flags.CLOSE_WRITE, flags.ATTRIB, flags.CREATE, flags.DELETE),
                *(flags.MOVED_FROM, flags.MOVED_TO, flags.ONLYDIR, flags.EXCL_UNLINK),
            )

    def watch(self, folder: int, key: int) -> None:
        """Watches a folder. Call it before the listing, so that nothing falls between the two."""
        if self._inotify:
            try:
                path = f"/proc/self/fd/{folder}"
                self._folders[self._inotify.add_watch(path, sum(self._mask))] = key
            except OSError as error:
                self._give_up(error)

    def is_due(self) -> bool:
        """Whether it is time to look. It waits for a pause, by which most tools have renamed their
        temporary files."""
        is_quiet = not self._read()
        if self._since is None:
            return False
        return is_quiet or time.monotonic() - self._since > _LONGEST_WAIT

    def take(self) -> Hints:
        self._read()
        hints, self._hints, self._since, self._leaving = self._hints, Hints(), None, {}
        return hints

    def requeue(self, names: set[Name], *, everything: bool = False) -> None:
        if names or everything:
            self._hints.names |= names
            self._hints.everything |= everything
            self._since = self._since or time.monotonic()

    def _read(self) -> bool:
        events = self._inotify.read(timeout=0) if self._inotify else []
        for watch, mask, cookie, name in events:
            if mask & self._flags.Q_OVERFLOW:
                log.info("the watcher overflowed, so everything is listed")
                self.is_open.clear()
                self.requeue(set(), everything=True)
            elif mask & self._flags.IGNORED:
                self._folders.pop(watch, None)
            elif name and watch in self._folders:
                self._note((self._folders[watch], os.fsdecode(name)), mask, cookie)
        return bool(events)

    def _note(self, name: Name, mask: int, cookie: int) -> None:
        flags, hints = self._flags, self._hints
        self.requeue({name})
        if mask & flags.MODIFY:
            self.is_open[name] = True
        elif mask & flags.MOVED_FROM:
            hints.renamed.add(name)
            was_open = self.is_open.pop(name, None)
            self._leaving[cookie] = [name, *hints.sources.pop(name, ())], was_open
        elif mask & flags.MOVED_TO:
            sources, is_open = self._leaving.pop(cookie, ([], None))
            hints.sources[name] = [*sources, *hints.sources.get(name, ())][-_REMEMBERED_SOURCES:]
            self.is_open.pop(name, None)
            if is_open is not None:
                self.is_open[name] = is_open
        elif mask & flags.DELETE:
            hints.deleted.update({name} - hints.renamed, set(hints.sources.pop(name, ())) - {name})
            self.is_open.pop(name, None)
        elif mask & flags.CLOSE_WRITE:
            self.is_open[name] = False

    def _give_up(self, error: Exception) -> None:
        if self.is_complete:
            log.warning("not every folder can be watched (%s)", error)
            self.trouble = error.strerror if isinstance(error, OSError) else None
        self.is_complete = False
