"""What surrounds each call of a tool: its lock, its notices, and its errors in a model's words."""

import contextlib
import dataclasses
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import ClassVar, TypeVar

from kbfs.frontends.tools.changing import Documents
from kbfs.frontends.tools.pages import cut, size_of
from kbfs.model import phrases, wording
from kbfs.model.errors import KbfsError, Refused, Remedy, Unavailable
from kbfs.model.memory import Kinds, Part
from kbfs.model.reports import Checkpoint, Report
from kbfs.run import LiveRun, Lock, Reconciled, RunStatus, Workspace

T = TypeVar("T")

_LONGEST_ERROR = 1500  # bytes
_ADVICE = {
    Remedy.RAISE_QUOTA: "tell the user to raise the base's quota, as deleting makes no room",
    Remedy.RAISE_RUN_QUOTA: "stop writing, and tell the user that a new run can go on",
    Remedy.LIST_DOCUMENTS: "use list or glob to see what there is",
    Remedy.RAISE_MAX_SIZE: "put the text into several documents",
    Remedy.RAISE_TIMEOUT: "simplify the pattern, or search one folder",
    Remedy.FIXED: "mend it, or set fixed to search for plain text",
    Remedy.NAME_A_PATH: "name a path in it",
    Remedy.COPY_AND_REMOVE: "read it, write it to the other base, and delete it",
    Remedy.FORCE: "delete that first, or choose another name",
}


class Effect(Enum):
    """What a call does to the run."""

    READS = auto()
    EDITS = auto()  # on the newest version, which its commit finds out for itself
    CHANGES = auto()


class Calls:
    """One run's calls. Those that change something take turns, in the order of their arrival."""

    REMEMBERED: ClassVar[Kinds] = {
        "_has_news": bool,
        "_untold": list[str],
        "_postponed": str,
        "_waiting": list[str],
    }

    def __init__(self, run: LiveRun, max_bytes: int, *, has_news: bool = True) -> None:
        self.run = run
        self.max_bytes = max_bytes  # of one answer
        self.documents = Documents(run)
        self._lock = Lock()
        self._has_ended = False
        self._has_news = has_news  # earlier runs may have left holds
        self._untold: list[str] = []
        self._postponed = ""  # notices for which an answer had no room
        self._waiting: list[str] = []  # what the last checkpoint kept back

    def parts(self) -> dict[str, Part]:
        """All that a conversation remembers of its tools and its run, by name."""
        return self.run.parts() | {"calls": self, "shown": self.documents.shown}

    async def settle(self) -> None:
        """Leaves nothing for later: the journals are sent, and no commit is in doubt."""
        for workspace in self.run.bases.values():
            if workspace.linked and not workspace.read_only:
                await workspace.flush_journal()
        self._untold += self.documents.landed_late()

    async def perform(self, effect: Effect, work: Callable[[Documents], Awaitable[T]]) -> T:
        """Does the work of one call. An error keeps its class, and is worded for the model."""
        if effect is Effect.READS:
            return await self._perform(effect, work)
        async with self._lock:
            return await self._perform(effect, work)

    async def tell(self, effect: Effect, work: Callable[[Documents], Awaitable[str]]) -> str:
        """Like `perform`, but appends the notices. If a long result leaves no room, they wait."""
        result, news = await self.perform(effect, work), await self.notices()
        told = f"{result}\n\n[Notice from kbfs]\n{news.rstrip()}" if news else result
        if size_of(told) > self.max_bytes and 2 * size_of(result) > self.max_bytes:
            self._postponed += news
            return result
        return cut(told, self.max_bytes)

    async def _perform(self, effect: Effect, work: Callable[[Documents], Awaitable[T]]) -> T:
        self._check_live()
        try:
            await self.run.look(now=effect is not Effect.EDITS)
            with contextlib.suppress(Unavailable):
                if await self.run.take_in_decisions():
                    self._has_news = True
            return await work(self.documents)
        except KbfsError as error:
            if isinstance(error, Refused) and error.conflict:
                self._has_news = True
                said = await self._news() or "It was refused; read it again, then try again.\n"
                said = f"{said}{error.details.get('also', '')}".rstrip()
                raise error.reworded(cut(said, self.max_bytes)) from None
            raise error.reworded(cut(for_a_model(error, effect), self.max_bytes)) from None

    async def notices(self) -> str:
        """What the model has not been told yet. It asks the store only if there can be news."""
        if not self._has_news:
            return await self._news()
        async with self._lock:  # a call that is being refused reports that itself
            return await self._news()

    async def _news(self) -> str:
        text = ""
        if self._has_news and not self._has_ended:
            try:
                status = await self.run.status(only_new=True)
            except KbfsError:
                return ""
            # The results of the calls have told the rest.
            text = dataclasses.replace(status, journal=[], notes=[], has_folder=False).text()
            self._has_news = False
        untold, self._untold = self._untold + self.documents.landed_late(), []
        text, self._postponed = self._postponed + text, ""
        return text + "".join(f"{phrases.printable(sentence)}\n" for sentence in untold)

    async def status(self) -> RunStatus:
        self._check_live()
        self._untold += self.documents.landed_late()
        return dataclasses.replace(await self.run.status(), has_folder=False)

    async def checkpoint(self) -> Checkpoint:
        async def of_base(workspace: Workspace) -> Reconciled:
            async with workspace.lock:
                done = await workspace.checkpoint()
            dropped = done.plan.out_of_scope
            self._untold += [wording.entry_out_of_scope(workspace.name, each) for each in dropped]
            return done

        async with self._lock:
            self._check_live()
            try:
                done = await self.run.checkpoint(of_base)
            finally:
                self._has_news = True
        self._untold += [each for each in done.notices if each not in self._waiting]
        self._waiting = done.notices
        return done

    async def finish(self) -> Report:
        async with self._lock:
            self._has_ended = True
            await self.run.database.try_again()
            for workspace in self.run.bases.values():
                if workspace.notices.unstored:
                    with contextlib.suppress(KbfsError):  # the end meets it again, and tells
                        await workspace.flush_journal()
            self.documents.landed_late()
            return await self.run.finish()

    def _check_live(self) -> None:
        if self._has_ended:
            raise KbfsError(f"Run {self.run.id} has ended; its report says what was left open.")


def for_a_model(error: KbfsError, effect: Effect) -> str:
    if isinstance(error, Unavailable):
        if effect is Effect.READS:
            return "The store does not answer. Nothing is lost; try again in a moment."
        return (
            "The store does not answer, so this change may not have been made. In a moment, read "
            "the document to see, and repeat the change if it is missing."
        )
    text = error.cause
    if error.remedy:
        text = f"{text.removesuffix('.')}; {_ADVICE.get(error.remedy, 'tell the user')}."
    return phrases.shortened(text, _LONGEST_ERROR)
