"""Links and agents."""

from collections.abc import Sequence
from typing import Literal

from kbfs.api import checks
from kbfs.api.session import Methods, operation
from kbfs.commands import paths
from kbfs.core import wording
from kbfs.core.errors import Invalid, Unknown
from kbfs.core.links import Access
from kbfs.core.remedies import Remedy
from kbfs.store import catalog
from kbfs.store.catalog import LinkInfo
from kbfs.store.postgres import credentials
from kbfs.store.reader import Reader


class Links(Methods):
    """The store's methods for links and agents."""

    @operation
    async def links(self, agent: str | None = None) -> list[LinkInfo]:
        """Every link, or one agent's."""
        return await catalog.links(self._database, checks.optional_text(agent, "agent"))

    @operation
    async def link(
        self,
        agent: str,
        base: str,
        *,
        read_only: bool | None = None,
        may_empty: bool | None = None,
        review: bool | None = None,
        write: Sequence[str] | Literal["all"] | None = None,
        folder: str | None = None,
    ) -> LinkInfo:
        """Gives an agent a base, from its next run on. The first link creates the agent.

        With `review`, its changes wait as proposals. `write` names the only folders that it may
        write in, or is "all". `folder` is the base's name in its runs. A new link is read-write
        and may empty the base. One that exists keeps each term that is not given.
        """
        agent, base = checks.text(agent, "agent"), checks.text(base, "base")
        await catalog.link(
            self._database,
            agent,
            base,
            read_only=read_only,
            may_empty=may_empty,
            review=review,
            scopes=None if write is None else await self._scopes(base, write),
            folder=checks.optional_text(folder, "folder"),
        )
        return next(each for each in await self.links(agent) if each.base == base)

    async def _scopes(self, base: str, write: Sequence[str]) -> list[str] | Literal["all"]:
        if write == "all":
            return "all"
        if isinstance(write, str):
            raise checks.wrong_type("write", 'a list of folders, or "all"', write)
        if not write:
            raise Invalid('write names no folder; name one, or pass "all" or read_only=True.')
        reader, scopes = await Reader.open(self._database, base), []
        for path in write:
            ref = checks.ref(f"{base}/{checks.text(path, 'write').removeprefix('./').lstrip('/')}")
            if not ref.names:
                raise Invalid(f'"{path}" is the whole base; name a folder in it.')
            scopes.append((await paths.find_folder(reader, ref)).id)
        return scopes

    @operation
    async def unlink(self, agent: str, base: str) -> None:
        """Takes a base from an agent, in its live runs too."""
        await catalog.unlink(self._database, checks.text(agent, "agent"), checks.text(base, "base"))

    @operation
    async def prompt(
        self, agent: str, at: checks.Folder | None = None, *, copy: bool = False, live: bool = False
    ) -> str:
        """A paragraph for the agent's system prompt. `at` is where it will find its bases, and
        `copy` and `live` are as for its run."""
        links = await catalog.links(self._database, checks.text(agent, "agent"))
        if not links:
            raise Unknown(f'Agent "{agent}" has no bases.').advising(Remedy.LINK, agent=agent)
        folder = at if at is None or isinstance(at, str) else str(checks.folder(at))
        bases = [Access(each.folder, each.read_only, each.review, each.write) for each in links]
        return wording.prompt(bases, folder, copy=copy, live=live)

    @operation
    async def credential(self, agent: str, *, rotate: bool = False) -> str:
        """A database URL that can do only what this agent may."""
        return await credentials.issue(self._database, checks.text(agent, "agent"), rotate=rotate)

    @operation
    async def revoke_credential(self, agent: str) -> bool:
        """Withdraws the agent's URL, and says whether it had one."""
        return await credentials.revoke(self._database, checks.text(agent, "agent"))
