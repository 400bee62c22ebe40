"""How a run is shown in a folder: as a mount, or as a copy."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import trio

from kbfs.core.names import Ref
from kbfs.core.nodes import Place
from kbfs.core.records import Checkpoint, Report
from kbfs.store.source import Source
from kbfs.workspace.run import LiveRun
from kbfs.workspace.status import RunStatus

# How long an unmount waits for writers to close. With the rest, it fits a container's grace period.
DRAIN = 3.0


class Frontend(ABC):
    """Shows a run in a folder. The daemon drives it."""

    def __init__(self, run: LiveRun) -> None:
        self.run = run

    @abstractmethod
    async def attach(self) -> None:
        """Returns when the folder is ready."""

    @abstractmethod
    async def serve(self, stop: trio.Event) -> None:
        """Serves until `stop` is set, or the folder is taken away."""

    @abstractmethod
    async def finish(self) -> Report: ...

    @abstractmethod
    async def checkpoint(self) -> Checkpoint: ...

    @abstractmethod
    async def catch_up(self) -> None:
        """Lets the run know all that has been done in the folder."""

    @abstractmethod
    async def status(self, *, only_new: bool) -> RunStatus: ...

    @abstractmethod
    async def empty(self, base: str) -> int: ...

    def unsaved(self, base: str) -> dict[Place, Source]:
        """The documents that show other bytes than are stored, even after `catch_up`."""
        return {}

    async def show(self, ref: Ref, nodes: Iterable[str]) -> bool:
        """Makes the folder show a path, and these nodes, as the workspace does. It cannot where
        the agent has a change that is not stored."""
        return True
