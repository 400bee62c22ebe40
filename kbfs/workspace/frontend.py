"""How a run is shown in a folder: as a mount, or as a copy."""

from abc import ABC, abstractmethod

import trio

from kbfs.core.records import Report
from kbfs.workspace.base import RunBase
from kbfs.workspace.run import LiveRun
from kbfs.workspace.status import RunStatus

# How long an unmount waits for writers to close. With the rest, it fits a container's grace period.
DRAIN = 3.0


class Frontend(ABC):
    def __init__(self, run: LiveRun) -> None:
        self.run = run

    @abstractmethod
    async def attach(self) -> None:
        """Returns when the folder is ready."""

    @abstractmethod
    async def serve(self, stop: trio.Event) -> None:
        """Until `stop` is set, or the folder is taken away."""

    @abstractmethod
    async def finish(self) -> Report: ...

    async def catch_up(self) -> None:
        """Lets the run know all that has been done in the folder."""
        await trio.lowlevel.checkpoint()

    async def status(self, *, only_new: bool) -> RunStatus:
        return await self.run.status(only_new=only_new)

    async def empty(self, base: RunBase) -> int:
        return await base.empty()
