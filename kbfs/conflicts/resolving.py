"""Carries out a person's decision about one conflict, or about several.

One commit closes the conflict and makes the change that was chosen. Keeping "stored" changes
nothing. Keeping "refused" writes the refused bytes, or repeats a refused delete or rename. "merged"
writes a three-way merge into the current text. Writes go through `plan_write`, with the person as
the writer, so a change that they have not seen is not overwritten.
"""

import errno
import time
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple, get_args

import trio

from kbfs import checks
from kbfs.conflicts.standing import as_it_stands
from kbfs.model.change import Changeset, Create, Delete, Refusal, Resolution, Update, restoring
from kbfs.model.errors import Clash, Errno, KbfsError, Refused, Remedy, Unknown
from kbfs.model.names import Ref
from kbfs.model.nodes import Content, Node
from kbfs.model.records import Conflict
from kbfs.planners.writing import Standing, Verdict, Write, plan_write, standing_of
from kbfs.run import paths
from kbfs.run.command import command, command_in
from kbfs.store import lookups
from kbfs.store.calls import Database
from kbfs.store.contents import Contents, has_bytes, upload
from kbfs.store.planning import retry_on_race
from kbfs.store.source import InMemory, Source
from kbfs.store.writer import Writer
from kbfs.text import merge, sniffing
from kbfs.text.fragments import completed

Keep = Literal["stored", "refused", "merged"]
# The conflict whose refused bytes each document was given, and the version that has them.
_Kept = dict[tuple[str, str], tuple[Conflict, int | None]]


class Resolved(NamedTuple):
    """How a conflict was closed."""

    conflict: int
    kept: Keep
    run: str
    version: int | None  # of the document, if this changed it


async def resolve(
    database: Database, id: int, keep: Keep, *, expect: int | None = None, force: bool = False
) -> Resolved:
    """Closes a conflict with the "stored" text, the "refused" change, or the two "merged".

    If the document has changed since, `expect` must name its version. Bytes that may be cut
    short take `force`. A merge that is not clean changes nothing, and raises `Clash`.
    """
    checks.choice(keep, "keep", get_args(Keep))
    checks.optional_number(expect, "expect")
    conflict = await lookups.conflict(database, checks.serial(id))
    _check(conflict, keep, force)  # so that a refusal leaves no run
    async with command(database, conflict.base, f"conflicts resolve {id}") as writer:
        return await resolve_in(writer, conflict, keep, expect=expect, force=force)


def _check(conflict: Conflict, keep: Keep, force: bool) -> None:
    id = conflict.id
    if not conflict.is_open:
        raise Unknown(
            f"Conflict {id} was {conflict.state} already, so nothing was changed."
        ).advising(Remedy.SHOW_CONFLICT, id=id)
    uses_refused = keep == "refused" or (keep == "merged" and conflict.state != "overwrote")
    if uses_refused and conflict.partial and not force:
        raise Refused("The refused bytes may be cut short.", id).advising(
            Remedy.READ_REFUSED, id=id
        )


async def resolve_in(
    writer: Writer, conflict: Conflict, keep: Keep, *, expect: int | None, force: bool = False
) -> Resolved:
    """Resolves a conflict in a run that has been started."""
    if conflict.resolved_by == writer.run:  # with an identical one
        version = None if keep == "stored" else conflict.kept_version
        return Resolved(conflict.id, keep, writer.run, version)
    _check(conflict, keep, force)

    async def attempt() -> Resolved:
        change = Changeset()
        if keep == "stored":
            change.resolves = await as_it_stands(writer, conflict)
        else:
            await _Resolution(writer, conflict, change).plan(keep, expect)
            changed = change.steps[-1].node if change.steps else conflict.node
            change.resolves = Resolution(conflict.id, keep, changed)
        nodes = (await writer.commit(change)).nodes
        node = nodes[change.steps[-1].node] if change.steps else None
        return Resolved(conflict.id, keep, writer.run, node.version if node and node.live else None)

    return await retry_on_race(attempt)


async def resolve_many(
    database: Database, ids: Iterable[int], keep: Keep, *, force: bool = False
) -> dict[int, Resolved | KbfsError]:
    """Resolves conflicts in one run, which one undo takes back, and gives by id each result or
    error. Each is a commit of its own.

    Merges into one document build on each other. Of several "refused" texts for one document
    the newest is kept, and the conflicts that have another text stay open.
    """
    checks.choice(keep, "keep", get_args(Keep))
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise checks.wrong_type("ids", "an iterable of ints", ids)
    outcomes: dict[int, Resolved | KbfsError] = {}
    bases: dict[int, str] = {}
    for number in sorted({*map(checks.serial, ids)}, reverse=keep == "refused"):
        try:
            _check(conflict := await lookups.conflict(database, number), keep, force)
            bases[number] = conflict.base
        except KbfsError as error:
            outcomes[number] = error
    kept: _Kept = {}
    async with command_in(
        database, bases.values(), f"conflicts resolve {listed(bases)}"
    ) as writers:
        for number, base in bases.items():
            try:
                conflict = await lookups.conflict(database, number)
                outcomes[number] = await _resolve_next(writers[base], conflict, keep, kept, force)
            except KbfsError as error:
                outcomes[number] = error
    return dict(sorted(outcomes.items()))


def listed(ids: Collection[int]) -> str:
    """The ids of what a run decides, as its label has them."""
    return f"{min(ids, default='')}" + f" and {len(ids) - 1} more" * (len(ids) > 1)


async def _resolve_next(
    writer: Writer, conflict: Conflict, keep: Keep, kept: _Kept, force: bool
) -> Resolved:
    """Resolves one of several. It keeps no refused bytes over those of a later conflict."""
    if keep != "refused" or not conflict.is_open or conflict.refused is None:
        return await resolve_in(writer, conflict, keep, expect=None, force=force)
    document = conflict.base, conflict.node or conflict.path
    later, version = kept.get(document, (conflict, None))
    if later.refused != conflict.refused:
        raise Refused(
            f"{conflict.ref} was given the later text of conflict {later.id}, so this one stays "
            "open; resolve it as merged or stored.",
            conflict.id,
            version,
        )
    done = await resolve_in(writer, conflict, keep, expect=version, force=force)
    kept[document] = later, done.version
    return done


class _Resolution:
    """Adds to `change` the steps that keep the refused side of a conflict, or the merge."""

    def __init__(self, writer: Writer, conflict: Conflict, change: Changeset) -> None:
        self._writer = writer
        self._contents = Contents(writer)
        self._conflict = conflict
        self._ref = Ref.parse(conflict.ref)
        self._change = change

    async def plan(self, keep: Keep, expect: int | None) -> None:
        conflict, node = self._conflict, None
        if conflict.node:
            node = (await self._writer.survey([conflict.node])).nodes.get(conflict.node)
        if conflict.refused is None:
            await self._repeat(node, keep, expect)
            return
        if node and node.is_folder:
            node = None
        if (node is None or not node.live) and (there := await self._at_its_path()):
            # Another document has the name now, and nobody has said that they saw it.
            if expect != there.version:
                raise self._changed(there.version)
            node = there
        live = node if node and node.live else None
        if keep == "merged":
            if live is None:
                raise Refused(f"{self._ref} is gone, so there is nothing to merge; keep one side.")
            standing = self._check(live, live.version if expect is None else expect)
            await self._write(live, standing, InMemory(await self._merge(live, conflict.refused)))
        else:
            standing = self._check(live, expect)
            await self._write(node, standing, self._contents.source(conflict.refused))

    async def _at_its_path(self) -> Node | None:
        _, _, there = await paths.make_room(self._writer, self._ref)
        if there and there.is_folder:
            raise Refused(f"{self._ref} is a folder now.").advising(Remedy.PUT_REFUSED)
        return there

    def _check(self, live: Node | None, expect: int | None) -> Standing:
        """Raises unless the document is at the version `expect`, or else at the one that won."""
        standing = standing_of(live, self._conflict.stored_version if expect is None else expect)
        if standing not in (Standing.FREE, Standing.CURRENT):
            raise self._changed(live.version if live else 0)
        return standing

    def _changed(self, version: int) -> Refused:
        now = f"is now at version {version}" if version else "is now deleted"
        return Refused(
            f"{self._ref} has changed since the conflict, and {now}.", self._conflict.id, version
        ).advising(Remedy.EXPECT, version=version)

    async def _merge(self, live: Node, refused: Content) -> bytes:
        conflict, nothing = self._conflict, Content.of(b"")
        # After a retry that overwrote, what is missing is the winner's edit.
        overwrote = conflict.state == "overwrote"
        other = (conflict.stored or nothing) if overwrote else refused
        sides = (conflict.basis or nothing, live.content, other)
        if not merge.is_too_large(*(side.size for side in sides)):
            basis, stored, new = [await self._contents.whole(side) for side in sides]
            if conflict.partial and not overwrote:
                new = completed(new, basis)  # or the merge would delete all that was never offered
            texts = basis, stored, new
            if (merged := await trio.to_thread.run_sync(merge.merge, *texts)) is not None:
                return merged
            if all(map(sniffing.is_text, texts)):
                raise Clash(
                    "The two edits clash, so nothing was changed.",
                    conflict.id,
                    live.version,
                    merge.marked(*texts, "stored", "overwritten" if overwrote else "refused"),
                ).advising(Remedy.MEND_CLASH, version=live.version)
        raise Refused(f"{self._ref} is binary or too large to merge; keep one side.")

    async def _write(self, node: Node | None, standing: Standing, source: Source) -> None:
        change, live = self._change, node if node and node.live else None
        if live:
            place = live.place
        else:
            change.steps, place = await paths.reopen(
                self._writer, await self._new_name(node) or self._ref
            )
        same = await has_bytes(self._contents, live, source)
        verdict, step = plan_write(Write(place, standing, live, time.time_ns(), same_bytes=same))
        assert step
        if live and verdict is Verdict.SAME:
            step = Update.of(live)
        else:
            step = step._replace(content=(await upload(self._writer, source, change.blobs)).hash)
        if live and (target := await self._new_name(live)):
            change.steps, place = await paths.reopen(self._writer, target)
            step = step._replace(target=place)
        if node and isinstance(step, Create):
            change.steps.append(restoring(node, step._replace(mode=node.mode)))
        else:
            change.steps.append(step)

    async def _new_name(self, node: Node | None) -> Ref | None:
        """The path to which the refused change also moved its document, if that move is still to be
        made. If another node has that name now, the rename is logged as a conflict of its own."""
        conflict = self._conflict
        if conflict.target is None or node is None or node.id != conflict.node:
            return None
        target = Ref.parse(f"{conflict.base}/{conflict.target}")
        above = await paths.walk(self._writer, target)
        if len(above) <= len(target.names) and above[-1].is_folder:
            return target
        if (rival := above[-1].id) != node.id:
            lost = Refusal("stale-rename", conflict.path, node.id, None, rival, conflict.target)
            self._change.refusals = [lost]
        return None

    async def _repeat(self, node: Node | None, keep: Keep, expect: int | None) -> None:
        """Plans a refused delete or rename again, from wherever the document is now."""
        conflict = self._conflict
        can_repeat = conflict.kind in ("stale-delete", "stale-rename")
        if keep == "merged" or not can_repeat:
            other = ", or keep refused to carry it out" * can_repeat
            raise Errno(errno.EINVAL, f"Conflict {conflict.id} has no text; keep stored{other}.")
        if conflict.kind == "stale-delete":
            if node and node.live:
                self._check(node, expect)
                self._change.steps = [Delete.of(node)]
            return
        if node is None or not node.live:
            raise Refused(f"{self._ref} is deleted; restore it first, or keep stored.")
        target = Ref.parse(f"{conflict.base}/{conflict.target}")
        above = await paths.walk(self._writer, target)
        if above[-1].id == node.id and len(above) > len(target.names):
            return
        if node.id in (each.id for each in above):
            raise Refused(f"{target} is inside what was to move there; keep stored.")
        self._change.steps, place = await paths.reopen(self._writer, target)
        self._change.steps.append(
            await paths.step_to_move(self._writer, node, self._ref, target, place)
        )
