"""Versions, the trash and runs."""

import contextlib
import re

import trio
from starlette.responses import Response

from kbfs import Conflict, Entry, Hold, Proposal, Refused, RunInfo, Unknown
from kbfs.model.phrases import count
from kbfs.web import urls
from kbfs.web.browsing import read_small
from kbfs.web.compare import compare
from kbfs.web.undoing import progress_of, ticked
from kbfs.web.visit import Said, Visit, some

_VERSIONS = 50


async def versions(visit: Visit) -> Response:
    """Shows the versions of the document with this id, or else of the one at the path."""
    store, id = visit.store, visit.optional("id")
    found = await store.versions(visit.ref, id=id)
    entry: Entry | None = None
    with contextlib.suppress(Unknown):
        entry = await (store.locate(visit.base, id) if id else store.stat(visit.ref))
    new = visit.number("version") or found[-1].version
    earlier = [each.version for each in found if each.version < new]
    old = visit.number("from")
    old = max(earlier, default=0) if old is None else old
    before, after = [await read_small(visit, id, number) for number in (old, new)]
    last = visit.number("after") or found[-1].version + 1
    listed = [each for each in reversed(found) if each.version < last]
    return await visit.page(
        "history",
        id=entry.id if entry else id,
        kept={each.version for each in found},
        entry=entry,
        versions=listed[:_VERSIONS],
        more=listed[_VERSIONS - 1].version if len(listed) > _VERSIONS else None,
        newest=found[-1].version,
        oldest=found[0].version,
        old=old,
        is_one_step=old == max(earlier, default=0),
        new=new,
        comparison=await trio.to_thread.run_sync(compare, before, after),
    )


async def revert(visit: Visit) -> Response:
    wanted = visit.number("to")
    if (await visit.store.stat(visit.ref)).id != visit.text("id"):
        raise Refused("Another document has this name now. Go back, and reload the page.")
    try:
        done = await visit.store.restore(visit.ref, version=wanted, expect=visit.version())
    except Refused:
        words = "Nothing was restored, as the document has changed since. This is its last change."
        return visit.go(urls.at(visit.base, "history", visit.path), Said(words, is_refusal=True))
    words = f"Version {done.version} has the text of version {wanted}."
    return visit.go(urls.at(visit.base, "files", visit.path), words)


async def trash(visit: Visit) -> Response:
    found = await visit.store.browse_trash(visit.base, after=visit.optional("after"))
    folders = await _deleted_folders(visit, {urls.parent(each.path) for each in found.items})
    return await visit.page("trash", found=found, folders=folders, after=visit.optional("after"))


async def _deleted_folders(visit: Visit, paths: set[str]) -> list[str]:
    """For each of these paths, the first folder on the way to it that is no longer there."""
    is_there: dict[str, bool] = {}
    for path in paths:
        for folder in urls.trail(path):
            if folder not in is_there:
                is_there[folder] = await visit.find(f"{visit.base}/{folder}") is not None
            if not is_there[folder]:
                break
    return sorted(folder for folder in is_there if not is_there[folder])


async def restore(visit: Visit) -> Response:
    """One document by its id, or else all that was deleted at and below the path."""
    id, path, version = visit.optional("id"), visit.text("target") or visit.path, visit.number("to")
    try:
        done = await visit.store.restore(f"{visit.base}/{path}", id=id, version=version)
    except Refused:
        if id is None:
            raise
        target = path + urls.name(visit.path) * path.endswith("/")
        return await visit.page("restore", 409, id=id, target=target, version=version)
    left = [f"{each} stays in the trash, as its name is taken." for each in done.left]
    what = done.restored[0] if done.id else count(len(done.restored), "document")
    there = urls.at(visit.base, "files", done.restored[0] if done.id else path)
    said = Said(f"Restored {what}.", some(left), ("Open it" if done.id else "Open them", there))
    return visit.go(
        urls.with_query(urls.at(visit.base, "trash"), after=visit.optional("after")), said
    )


async def runs(visit: Visit) -> Response:
    found = await visit.store.browse_runs(base=visit.base or None, after=visit.optional("after"))
    return await visit.page("runs", found=found)


async def run(visit: Visit) -> Response:
    store, run = visit.store, visit.request.path_params["run"]
    info, progress = await store.run_info(run), await progress_of(visit, run)
    changes = await store.browse_changes(run, after=(after := visit.optional("after")))
    # An owner of only some of the run's bases takes back only what it did in those.
    left = {each.base for each in progress.rest}
    if not progress.states:
        left = set(info.bases if changes.next or after else (each.base for each in changes.items))
        left -= set(progress.last.bases if progress.last else ())
    conflicts = await store.browse_conflicts(
        run=run, closed_too=True, after=visit.optional("older")
    )
    proposals = await store.proposals(run=run, closed_too=True)
    holds = await store.holds(run=run, closed_too=True)
    decisions: list[Conflict | Hold | Proposal] = [*conflicts.items, *proposals, *holds]
    return await visit.page(
        "run",
        run=info,
        changes=changes,
        conflicts=conflicts,
        proposals=proposals,
        holds=holds,
        may_settle=any(
            each.state in ("open", "overwrote") and visit.rights.may("owner", each.base)
            for each in decisions
        ),
        progress=progress,
        undoable=sorted(
            base for base in left if visit.rights.may("owner", base) and info.state != "running"
        ),
        after=after,
        ticked=ticked(visit),
        elsewhere=sorted(ticked(visit) - {each.id for each in changes.items}),
        subject=_subject(info),
    )


def _subject(run: RunInfo) -> tuple[str, str] | None:
    """The name and the address of what a command decided or took back."""
    label = run.label or "" if run.mode == "command" else ""
    if match := re.fullmatch("undo ([0-9a-f]{16})", label):
        return "the run that it took back", f"/runs/{match[1]}"
    if match := re.fullmatch("(conflict|hold|proposal)s [a-z]+ ([0-9]+)", label):
        return f"the {match[1]}", f"/{match[1]}s/{match[2]}"
    return None
