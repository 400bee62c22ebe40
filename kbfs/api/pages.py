"""Listings for people, a page at a time. A page costs the same on a base of any size."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

from kbfs.api import checks
from kbfs.api.records import Change, Pending
from kbfs.api.session import Methods, operation
from kbfs.documents import following, naming
from kbfs.documents.hyperlinks import MOST_TARGETS
from kbfs.history import events
from kbfs.history.effects import effects
from kbfs.model.errors import Invalid
from kbfs.model.names import NAME_MAX
from kbfs.model.pages import Entry, Match, Page, RunSummary, Trashed, any_case, lines_with, page_of
from kbfs.model.records import Conflict, RunInfo
from kbfs.run import paths
from kbfs.search.sieve import sieve_for
from kbfs.search.sifting import Query
from kbfs.store import lookups
from kbfs.store.reader import Reader
from kbfs.store.source import Source, read_all
from kbfs.text.codec import as_text
from kbfs.text.merge import is_binary

_LIMIT = 50
_FIRST_ID = "00000000-0000-0000-0000-000000000000"
_NUMBER = "([0-9]{1,18})"
_ID = "([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"


class _Enough(Exception):
    pass


def _key(after: str | None, pattern: str, *first: str) -> tuple[str, ...]:
    if after is None:
        return first
    if match := re.fullmatch(pattern, checks.text(after, "after"), re.DOTALL):
        return match.groups()
    raise Invalid("That is no page of this listing; start again from the first.")


def _limit(limit: int) -> int:
    return checks.number(limit, "limit", 10_000, least=1)


class Pages(Methods):
    """The store's methods that a user interface needs."""

    @operation
    async def stat(self, ref: str) -> Entry:
        """The document or folder at BASE[/PATH]."""
        where = checks.ref(ref)
        reader = await Reader.open(self._database, where.base)
        if entry := await self._database.entry_of(
            reader.base.id, (await paths.find(reader, where)).id
        ):
            return entry
        raise paths.missing(where)

    @operation
    async def locate(self, base: str, id: str) -> Entry | None:
        """The document or folder with this id, wherever it is now; None if it is deleted."""
        reader = await Reader.open(self._database, checks.text(base, "base"))
        return await self._database.entry_of(reader.base.id, checks.node_id(id))

    @operation
    async def follow(
        self, ref: str, targets: Iterable[str], *, wiki: bool = False
    ) -> dict[str, Entry]:
        """Where the links of the document BASE/PATH lead. A target is a path or a name, with no
        heading; `wiki` says that they are wiki-links. Those that lead nowhere are left out."""
        where, wanted = checks.ref(ref), set(checks.texts(targets, "targets"))
        if len(wanted) > MOST_TARGETS:
            raise Invalid(f"Those are too many links; give at most {MOST_TARGETS:,}.")
        reader = await Reader.open(self._database, where.base)
        return await following.follow(reader, "/".join(where.names[:-1]), wanted, wiki=wiki)

    @operation
    async def browse(
        self, ref: str, *, folders_only: bool = False, after: str | None = None, limit: int = _LIMIT
    ) -> Page[Entry]:
        """What is directly in BASE[/FOLDER]: its folders by name, and then its documents."""
        where, wanted = checks.ref(ref), _limit(limit) + 1
        name, slash = _key(after, "([^/]*)(/?)", "", "/")
        reader = await Reader.open(self._database, where.base)
        folder = await paths.find_folder(reader, where)
        prefix, found = f"{where.path}/".lstrip("/"), list[Entry]()
        for folders in [True] * bool(slash) + [False] * (not folders_only):
            if room := wanted - len(found):
                named = await self._database.entries_in(
                    reader.base.id, folder.id, folders, name, room
                )
                found += [each._replace(path=prefix + each.path) for each in named]
            name = ""
        return page_of(found, limit, lambda e: e.path[len(prefix) :] + "/" * (e.kind == "folder"))

    @operation
    async def count(self, ref: str, *, limit: int = 1000) -> int:
        """How many documents are below BASE[/FOLDER], up to `limit`."""
        where = checks.ref(ref)
        reader = await Reader.open(self._database, where.base)
        folder = await paths.find_folder(reader, where)
        return await self._database.count_below(reader.base.id, folder.id, _limit(limit))

    @operation
    async def find(
        self,
        base: str,
        text: str,
        *,
        anywhere: bool = True,
        after: str | None = None,
        limit: int = _LIMIT,
    ) -> Page[Entry]:
        """What has `text` in its name, in any case. That reads every name; without `anywhere`, an
        index gives those that start with it. A text with a slash is the end of a path."""
        reader = await Reader.open(self._database, checks.text(base, "base"))
        skip = int(_key(after, "([0-9]{1,9})", "0")[0])
        if not 0 < len(text := checks.text(text, "text").strip("/")) <= NAME_MAX:
            return Page([], None)
        found = await naming.named(
            reader, text, anywhere=anywhere, skip=skip, limit=_limit(limit) + 1
        )
        return page_of(found, limit, lambda _: str(skip + limit))

    @operation
    async def search(
        self, ref: str, text: str, *, after: str | None = None, limit: int = _LIMIT
    ) -> Page[Match]:
        """The documents below BASE[/FOLDER] that have `text`, in any case, and with any line
        breaks between its words. It reads until its page is full, which may be all of them."""
        from kbfs.text.terms import normalized  # its patterns would slow every command's start

        words = re.split(r"(?<=\S)\s+(?=\S)", normalized("NFC", checks.text(text, "text")))
        pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
        skip, found = int(_key(after, _NUMBER, "0")[0]), list[Match]()
        enough = skip + _limit(limit)

        async def look(path: str, source: Source) -> None:
            data = await read_all(source)
            content = "" if is_binary(data) else normalized("NFC", as_text(data))
            if text and (lines := list(lines_with(pattern, content))):
                found.append(Match(path, lines))
            if len(found) > enough:
                raise _Enough

        with contextlib.suppress(_Enough):
            sieve = sieve_for(max(words, key=len), fixed=True, ignore_case=True)
            reader = await Reader.open(self._database, (where := checks.ref(ref)).base)
            await paths.search(reader, where, Query(sieve, False), look)
        return page_of(found[skip:], limit, lambda _: str(enough))

    @operation
    async def browse_trash(
        self, base: str, *, after: str | None = None, limit: int = _LIMIT
    ) -> Page[Trashed]:
        """The deleted documents, the last deleted first."""
        reader = await Reader.open(self._database, checks.text(base, "base"))
        revision, node = _key(after, f"{_NUMBER} {_ID}", str(checks.INT8), _FIRST_ID)
        rows = await self._database.browse_trash(
            reader.base.id, int(revision), node, _limit(limit) + 1
        )
        page = page_of(rows, limit, lambda row: f"{row.revision} {row.trashed.id}")
        return Page([trashed for _, trashed in page.items], page.next)

    @operation
    async def browse_runs(
        self,
        *,
        base: str | None = None,
        live: bool = False,
        after: str | None = None,
        limit: int = _LIMIT,
    ) -> Page[RunSummary]:
        """The runs, or only the `live` ones, the newest first."""
        if base is not None:
            await Reader.open(self._database, checks.text(base, "base"))
        (before,) = _key(after, "([0-9a-f]{16})", "")
        runs = await self._database.runs(
            base=base, last=_limit(limit) + 1, before=before or None, live=live
        )
        page = page_of(runs[::-1], limit, lambda run: run.id)
        glimpses = await self._database.glimpses([run.id for run in page.items], base)
        pairs = zip(page.items, glimpses, strict=True)
        return Page([RunSummary(run, *glimpse) for run, glimpse in pairs], page.next)

    @operation
    async def run_info(self, run: str) -> RunInfo:
        """One run, without what it did."""
        return await lookups.run(self._database, checks.text(run, "run"))

    @operation
    async def browse_changes(
        self, run: str, *, after: str | None = None, limit: int = _LIMIT
    ) -> Page[Change]:
        """What a run did, with each document's net change once, in the order of their first."""
        bases = list((await self.run_info(run)).bases)
        first, revision, node = _key(after, f"{_NUMBER} {_NUMBER} {_ID}", "0", "0", _FIRST_ID)
        changes: list[Change] = []
        for index in range(int(first), len(bases)):
            reader, room = await Reader.open(self._database, bases[index]), _limit(limit)
            after_node = int(revision), node
            found = effects(await events.events_by_node(reader, run, after_node, room + 1))
            folded = (Change.of(bases[index], each) for each in found[:room])
            changes += sorted(folded, key=lambda change: change.path)
            if len(found) > room:
                last = found[room - 1].first
                return Page(changes, f"{index} {last.revision} {last.after.id}")
            revision, node = "0", _FIRST_ID
        return Page(changes, None)

    @operation
    async def browse_conflicts(
        self,
        *,
        run: str | None = None,
        base: str | None = None,
        agent: str | None = None,
        in_path: str | None = None,
        closed_too: bool = False,
        after: str | None = None,
        limit: int = _LIMIT,
    ) -> Page[Conflict]:
        """The open conflicts, the newest first. `in_path` is a text in their paths, in any case."""
        found = await self._database.conflicts(
            run=checks.optional_text(run, "run"),
            base=checks.optional_text(base, "base"),
            agent=checks.optional_text(agent, "agent") or None,
            pattern=any_case((checks.optional_text(in_path, "in_path") or "")[:NAME_MAX]) or None,
            closed_too=closed_too,
            before=int(_key(after, _NUMBER, str(checks.INT8))[0]),
            last=_limit(limit) + 1,
        )
        return page_of(found[::-1], limit, lambda conflict: str(conflict.id))

    @operation
    async def browse_hold(
        self, id: int, *, after: str | None = None, limit: int = _LIMIT
    ) -> Page[Pending]:
        """What confirming a hold would do."""
        hold = await lookups.hold(self._database, checks.number(id, "id", checks.INT8))
        base, (node,) = await self._database.base(hold.base), _key(after, _ID, _FIRST_ID)
        entries = await self._database.browse_journal(base.id, hold.run, node, _limit(limit) + 1)
        page = page_of(entries, limit, lambda entry: entry.node)
        facts: list[dict[str, Any]] = [entry.as_json() for entry in page.items]
        return Page(
            sorted((Pending(hold.base, **f) for f in facts), key=lambda p: p.path), page.next
        )

    @operation
    async def waiting(self) -> int:
        """How many holds and conflicts are open, up to 1,000."""
        return await self._database.waiting()
