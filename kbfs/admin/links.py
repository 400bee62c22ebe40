"""Links, which give agents their bases, and each agent's prompt and credential."""

from collections.abc import Sequence
from typing import Literal

from kbfs import checks
from kbfs.model import wording
from kbfs.model.access import Access
from kbfs.model.catalog import LinkInfo
from kbfs.model.errors import Invalid, Remedy, Unknown
from kbfs.model.moments import At
from kbfs.model.names import check_title
from kbfs.run import paths
from kbfs.run.command import author
from kbfs.store.calls import Database
from kbfs.store.messages import LinkTerms
from kbfs.store.reader import Reader


async def links(database: Database, agent: str | None = None) -> list[LinkInfo]:
    """Every link, or one agent's."""
    return await database.links(checks.optional_text(agent, "agent"))


async def link(
    database: Database,
    agent: str,
    base: str,
    *,
    read_only: bool | None = None,
    may_empty: bool | None = None,
    review: bool | None = None,
    write: Sequence[str] | Literal["all"] | None = None,
    folder: str | None = None,
    continues: bool | None = None,
    at: At | None = None,
    unpin: bool = False,
    as_before: bool = False,
) -> LinkInfo:
    """Gives an agent a base, from its next run on. The first link creates the agent.

    With `review`, its changes wait as proposals, and if it `continues`, each run goes on from those
    that wait. `write` names the only folders that it may write in, or is "all". `folder` is the
    base's name in its runs. A new link is read-write and may empty the base. One that exists keeps
    each term that is not given, and so does one that was removed, with `as_before`. An agent named
    BASE/NAME is that base's own, and can have no other.

    `at` pins it to a snapshot, a time, a revision or the start of a run: the agent sees the base
    as it was then, read-only. After `unpin`, it sees the present on its other terms.
    """
    home, slash, name = checks.text(agent, "agent").partition("/")
    if slash and home != base:
        raise Invalid(
            f'"{agent}" cannot name an agent of "{base}"; one named BASE/NAME has only that base.'
        )
    check_title(name if slash else agent, "an agent")
    reader, terms = await Reader.open(database, checks.text(base, "base")), LinkTerms()
    if as_before:
        terms["as_before"] = True
    if read_only is not None:
        terms["read_only"] = bool(read_only)
    if may_empty is not None:
        terms["may_empty"] = bool(may_empty)
    if review is not None:
        terms["review"] = bool(review)
    if continues is not None:
        terms["continues"] = bool(continues)
        was_reviewed = any(e.review for e in await links(database, agent) if e.base == base)
        if continues and not terms.get("review", was_reviewed):
            raise Invalid("Only a link under review has proposals to go on from; give that too.")
    if write is not None:
        terms["scopes"] = None if write == "all" else await _scopes(reader, write)
    if folder is not None:
        terms["alias"] = check_title(checks.text(folder, "folder"), "a base's folder")
    if at is not None and (unpin or read_only is False):
        raise Invalid("A link that is being pinned cannot also be unpinned, or made read-write.")
    if at is not None or unpin:
        terms["at"] = None if unpin else checks.when(at)
    await database.link(agent, reader.base.id, terms, author())
    return next(each for each in await links(database, agent) if each.base == base)


async def _scopes(reader: Reader, write: Sequence[str]) -> list[str]:
    if isinstance(write, str):
        raise checks.wrong_type("write", 'a list of folders, or "all"', write)
    if not write:
        raise Invalid('write names no folder; name one, or "all", or make it read_only.')
    base, scopes = reader.base.name, []
    for path in write:
        ref = checks.ref(f"{base}/{checks.text(path, 'write').removeprefix('./').lstrip('/')}")
        if not ref.names:
            raise Invalid(f'"{path}" is the whole base; name a folder in it.')
        scopes.append((await paths.find_folder(reader, ref)).id)
    return scopes


async def unlink(database: Database, agent: str, base: str) -> None:
    """Takes a base from an agent, in its live runs too."""
    found = await database.base(checks.text(base, "base"))
    if not await database.unlink(checks.text(agent, "agent"), found.id, author()):
        raise Unknown(f'Agent "{agent}" is not linked to "{base}".').advising(Remedy.LIST_LINKS)


async def unlinked(database: Database, base: str) -> list[str]:
    """The agents that have been unlinked from a base, and that you could link `as_before`."""
    return await database.unlinked((await database.base(checks.text(base, "base"))).id)


async def prompt(
    database: Database,
    agent: str,
    at: checks.Folder | None = None,
    *,
    copy: bool = False,
    live: bool = False,
) -> str:
    """A paragraph for the agent's system prompt. `at` is where it will find its bases, and
    `copy` and `live` are as for its run."""
    links = await database.links(checks.text(agent, "agent"))
    if not links:
        raise Unknown(f'Agent "{agent}" has no bases.').advising(Remedy.LINK, agent=agent)
    folder = at if at is None or isinstance(at, str) else str(checks.folder(at))
    bases = [
        Access(each.folder, each.read_only, each.review, each.write, each.continues, each.pinned_at)
        for each in links
    ]
    return wording.prompt(bases, folder, copy=copy, live=live)


async def credential(database: Database, agent: str, *, rotate: bool = False) -> str:
    """A database URL that can do only what this agent may."""
    return await database.credential(checks.text(agent, "agent"), author(), rotate=rotate)


async def revoke_credential(database: Database, agent: str) -> bool:
    """Withdraws the agent's URL, and says whether it had one."""
    return await database.revoke_credential(checks.text(agent, "agent"), author())
