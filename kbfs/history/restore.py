"""Brings back a version, a deleted document or a folder, or all that a moment had at a path."""

import errno
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from kbfs import checks
from kbfs.history import restore_plan, rows
from kbfs.history.operations import Change
from kbfs.history.pairs import for_patch, pairs_between
from kbfs.history.rewind_plan import plan_rewind
from kbfs.history.since import as_changes
from kbfs.model.change import Changeset, Restore, Step, Update
from kbfs.model.errors import Blocked, Errno, Invalid, Refused, Remedy, Unknown
from kbfs.model.moments import At, When
from kbfs.model.names import Ref, check_size
from kbfs.model.nodes import Node, new_ids
from kbfs.run import paths
from kbfs.run.command import command
from kbfs.store import guard
from kbfs.store.calls import Database
from kbfs.store.contents import Contents, same_bytes, upload
from kbfs.store.planning import retry_on_race
from kbfs.store.source import InMemory
from kbfs.store.writer import Writer


@dataclass(frozen=True)
class Restored:
    """What a restore brought back."""

    run: str
    restored: list[str] = field(default_factory=list)  # the documents' paths
    left: list[str] = field(default_factory=list)  # in the trash, as their names are taken
    id: str | None = None  # of the one document, if it was one
    version: int | None = None
    removed: list[str] = field(default_factory=list)  # to the trash, as they came after the moment


async def restore(
    database: Database,
    ref: str,
    *,
    version: int | None = None,
    expect: int | None = None,
    id: str | None = None,
    data: bytes | None = None,
    at: At | None = None,
    changes: Sequence[Change] | None = None,
) -> Restored:
    """Brings back a deleted document or folder, or makes an older `version` the newest.

    It is refused unless the document is at the version `expect`, if that is given. `id` picks
    a document of the trash, and `ref` is then where it goes: into that folder, if it ends in a
    slash. With `data`, that document comes back with these bytes as a new version, or not at all.

    `at` is a snapshot, a time, a revision or the start of a run. It makes the document, the folder
    or the base as it was then, in one revision. What has come there since goes to the trash. With
    `changes`, which `changes_since` gave, it is refused unless it would take back exactly those.
    """
    where, node = checks.ref(ref), checks.optional_id(id)
    checks.optional_number(version, "version")
    seen = checks.optional_number(expect, "expect")
    if data is not None and not isinstance(data, bytes):
        raise checks.wrong_type("data", "bytes", data)
    if data is not None and (node is None or version is not None):
        raise Invalid("data is for a document of the trash; give its id, and no version.")

    when = None if at is None else checks.when(at)
    if when and (version is not None or node):
        raise Invalid("A moment says which version comes back, so give no version or id with it.")
    if changes is not None:
        if not isinstance(changes, Sequence) or not all(isinstance(c, Change) for c in changes):
            raise checks.wrong_type("changes", "what changes_since() gives", changes)
        if not when:
            raise Invalid("changes are those since a moment; give that as at.")

    async def attempt() -> Restored:
        if when:
            if top := (await paths.make_room(writer, where))[2]:
                check(top)
            return await _rewind(writer, where, when, top, changes)
        check(found := await _find(writer, where, node))
        if found.is_folder:
            return await _restore_folder(writer, where)
        target = where.child(found.name) if node and where.has_slash else where
        if data is not None:
            return await _restore_with(writer, target, found, data)
        return await _restore_document(writer, target, found, version)

    def check(found: Node) -> None:
        nonlocal seen
        if found.is_folder and (version is not None or expect is not None):
            raise paths.is_a_folder(where)
        # A second attempt must not pass over the write that made the first one fail.
        seen = found.version if seen is None else seen
        if found.version != seen:
            raise Refused(
                f"{where} is at version {found.version}; look at it, then try again.",
                version=found.version,
            )

    async with command(database, where.base, "restore") as writer:
        return await retry_on_race(attempt)


async def _find(writer: Writer, ref: Ref, node: str | None) -> Node:
    if node is None:
        return await paths.find_anything(writer, ref)
    found = (await writer.survey([node])).nodes.get(node)
    if found is None or found.live or found.is_folder:
        raise Unknown(f"The trash has no document {node}.").advising(
            Remedy.LIST_TRASH, base=ref.base
        )
    return found


async def _restore_document(writer: Writer, ref: Ref, node: Node, version: int | None) -> Restored:
    if node.live and version is None:
        raise Errno(errno.EEXIST, f"{ref} is not deleted.").advising(Remedy.PICK_VERSION)
    step = Update.of(node)
    if version is not None:
        content, contents = await paths.version(writer, ref, node, version), Contents(writer)
        kinds = {e.after.version: e.after.kind for e in await rows.read(writer, node=node.id)}
        same = await same_bytes(contents.source(content), contents.source(node.content))
        if not same or kinds[version] != node.kind:
            step = step._replace(kind=kinds[version], content=content.hash, mtime=time.time_ns())
        elif node.live:
            return Restored(writer.run, id=node.id, version=node.version)
    returning = node._replace(name="")  # a new name is checked where its place is made
    if version is not None:
        returning = returning._replace(hash=content.hash, size=content.size)
    await _check_rules(writer, returning, str(ref))
    return await _commit(writer, ref, node, step, Changeset())


async def _restore_with(writer: Writer, ref: Ref, node: Node, data: bytes) -> Restored:
    check_size(len(data), writer.base.max_size)
    change, step, source = Changeset(), Update.of(node), InMemory(data)
    content = await upload(writer, source, change.blobs)
    if not await same_bytes(source, Contents(writer).source(node.content)):
        step = step._replace(content=content.hash, mtime=time.time_ns())
    return await _commit(writer, ref, node, step, change)


async def _commit(
    writer: Writer, ref: Ref, node: Node, step: Update, change: Changeset
) -> Restored:
    if not node.live:
        change.steps, place = await paths.reopen(writer, ref)
    change.steps.append(step if node.live else Restore(step._replace(target=place)))
    stored = (await writer.commit(change)).nodes[node.id]
    return Restored(writer.run, [ref.path], id=stored.id, version=stored.version)


async def _restore_folder(writer: Writer, ref: Ref) -> Restored:
    chosen = restore_plan.choose(await writer.trash(ref.names), ref.path)
    places = restore_plan.places(chosen).values()
    survey = await writer.survey(places=places)
    steps, left = restore_plan.plan_restore(chosen, filter(survey.occupant, places))
    for path in steps if writer.rules else ():
        await _check_rules(writer, chosen[path], f"{ref.base}/{path}")
    if steps:
        await writer.commit(Changeset(list(steps.values()), quiet=True))
    return Restored(writer.run, [path for path in steps if not chosen[path].is_folder], left)


async def _rewind(
    writer: Writer, ref: Ref, when: When, top: Node | None, shown: Sequence[Change] | None
) -> Restored:
    then, now = await rows.part_at(writer, when, ref.path), dict[str, Node]()
    steps: list[Step] = []
    if ref.names and not then and shown is None:  # unless it was shown, this is likely a slip
        raise Unknown(f"There was no {ref} then; name a path that there was, or another moment.")
    if top:
        place, now[ref.path] = top.place if ref.names else None, top
        prefix = f"{ref.path}/" if ref.names else ""
        now |= {prefix + path: node for path, node in (await writer.tree(top.id)).items()}
    else:
        steps, place = await paths.reopen(writer, ref)
    if not ref.names:
        then = {"": now[""]} | then
    # The steps are planned from this very reading, and their commit fails if it no longer holds.
    if shown is not None and {*shown} != {
        *as_changes(ref.base, for_patch(pairs_between(then, now)))
    }:
        raise Refused(f"Documents in {ref} have changed since you looked; look again.")
    gone = {node.id for node in then.values()} - {node.id for node in now.values()}
    trash = {id: node for id, node in (await writer.survey(gone)).nodes.items() if not node.live}
    for step in steps:  # a folder that comes back above the path cannot also come back below it
        trash.pop(step.node, None)
    brought, removed = plan_rewind(then, now, trash, place, new_ids(), time.time_ns())
    for path in brought if writer.rules else ():
        await _check_rules(writer, then[path], f"{ref.base}/{path}")
    if brought or removed:
        steps += [*brought.values(), *removed.values()]
        await writer.commit(Changeset(steps, quiet=True))
    return Restored(
        writer.run,
        [path for path in brought if not then[path].is_folder],
        removed=[path for path in removed if not now[path].is_folder],
    )


async def _check_rules(writer: Writer, node: Node, path: str) -> None:
    """Checks a name and bytes that are about to be live again against the base's rules."""
    try:
        guard.check_name(writer.rules, node.name)
        if writer.rules and not node.is_folder:
            await guard.check_content(writer.rules, Contents(writer).source(node.content))
    except Blocked as error:
        raise Blocked(error.rule, error.line, path) from None
