"""How a run is shown in a folder: as a mount, or as a copy."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager

import trio

from kbfs.model.reports import Checkpoint, Report
from kbfs.run.live import LiveRun
from kbfs.run.status import RunStatus

# The seconds that an unmount waits for writers. The whole unmount fits a container's grace period.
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
        """Brings the run up to date with all that programs have done in the folder."""

    @abstractmethod
    async def status(self, *, only_new: bool) -> RunStatus: ...

    @abstractmethod
    async def empty(self, base: str) -> int: ...

    @abstractmethod
    def changing(self, base: str) -> AbstractAsyncContextManager[None]:
        """Holds a base's lock for a change by path. When the block has been left, every program
        sees that change in the folder."""
