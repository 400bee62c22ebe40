"""Reads the folder of a sync: which files count, which bytes stand for each, and their hashes."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import NamedTuple

import trio

from kbfs.model.errors import KbfsError, Remedy
from kbfs.model.nodes import CHUNK_SIZE, Content, Node
from kbfs.model.tracked import Tracked
from kbfs.planners.safety import is_hidden
from kbfs.store.source import Source, blocks
from kbfs.sync.listing import Found, Ignores, Listing, Missing, Progress, Skip, listed, opened
from kbfs.sync.tracking import Present, folder_of, known_form, purged, redacted, split_off

_TURN = 1000  # after this many files, reading yields to other tasks


class Folder(NamedTuple):
    """The folder as it was read."""

    root: Path
    listing: Listing
    found: Mapping[str, Found]
    present: dict[str, Present]


@contextlib.asynccontextmanager
async def listed_source(
    root: Path, tracked: dict[str, Tracked], *, git: bool, is_scratch: Ignores
) -> AsyncIterator[Listing]:
    """Lists the folder. Outside a checkout, .gitignore files apply, but not to a path that is
    synced already: with no git index to ask, that counts as one that git tracks."""
    from kbfs.sync.checkout.ignoring import GitIgnore  # its library would slow every command

    rules = GitIgnore(root)
    async with listed(
        root,
        git=git,
        is_scratch=is_scratch,
        ignores=lambda path, kind: path not in tracked and rules.ignores(path, kind),
        kept_folders=tracked,
    ) as listing:
        if elsewhere := {*split_off(tracked, [each.path for each in listing.found])}:
            listing.found = [each for each in listing.found if each.path not in elsewhere]
            listing.ignored += sorted(p for p in elsewhere if folder_of(p) not in elsewhere)
        _check_not_empty(root, listing, tracked)
        yield listing


def _check_not_empty(root: Path, listing: Listing, tracked: dict[str, Tracked]) -> None:
    """Refuses a folder that has lost all its documents, as it may be a checkout that failed."""
    had = [each.path for each in tracked.values() if each.kind != "folder" and not each.is_gone]
    has = [*(each.path for each in listing.found if each.kind != "folder"), *listing.skipped]
    if had and (not has or (all(map(is_hidden, has)) and not all(map(is_hidden, had)))):
        raise KbfsError(f"{root} has no documents, so nothing was changed.").advising(
            Remedy.CHECK_FOLDER
        )


def leave_out_erased(folder: Folder, tracked: Mapping[str, Tracked]) -> None:
    for path in purged(tracked, folder.present):
        folder.listing.skip(
            path, Skip("its text was purged or split off; change it, or add --overwrite")
        )
        del folder.present[path]
    for path in redacted(tracked, folder.present):
        why = "it may have what was redacted; take that out, and add --overwrite once"
        folder.listing.skip(path, Skip(why))
        folder.present.pop(path, None)


async def read_source(root: Path, listing: Listing, limit: int, progress: Progress) -> Folder:
    """Hashes every file, since the times in a fresh checkout cannot be trusted."""
    present = {}
    for number, found in enumerate(listing.found):
        if number % _TURN == 0:
            progress(number, len(listing.found))
            await trio.lowlevel.checkpoint()
        try:
            content = None if found.kind == "folder" else await _hash_of(root, found, limit)
            present[found.path] = Present(found.kind, content, found.mode, found.mtime)
        except (OSError, Skip) as error:
            listing.skip(found.path, error)
    progress(len(listing.found), len(listing.found))
    return Folder(root, listing, {found.path: found for found in listing.found}, present)


async def _hash_of(root: Path, found: Found, limit: int) -> str:
    with opened(root, found, limit) as source:
        return await hash_of(source)


async def hash_of(source: Source) -> str:
    """The hash by which a sync knows some bytes. A document that grew by appends has another."""
    chunks = [Content.of(chunk) async for chunk in blocks(source, CHUNK_SIZE)]
    return Content.joining(chunks or [Content.of(b"")]).hash


async def choose_forms(
    root: Path,
    listing: Listing,
    limit: int,
    stored: Mapping[str, Node],
    tracked: Mapping[str, Tracked],
) -> None:
    """Chooses, for each file, between its own bytes and those that git would commit. It takes the
    form that the base knows already, so that another clone's settings change nothing."""
    synced = {was.content for was in tracked.values()}

    async def choose(found: Found) -> Found:
        path = found.path
        forms = [found, *filter(None, [listing.other_forms.get(path)])]
        hashes = [await _hash_of(root, form, limit) for form in forms]
        was, node = tracked.get(path), stored.get(path)
        had = [*filter(None, [was and was.content, node and node.hash])]
        index = known_form(hashes, had, synced)
        if index is None and had and (name := listing.lacking_filters.get(path)):
            raise Missing(f'git\'s filter "{name}" is not set up here, so it may be a stand-in')
        return forms[index or 0]

    chosen = []
    for found in listing.found:
        try:
            has_choice = found.path in listing.other_forms or found.path in listing.lacking_filters
            chosen.append(await choose(found) if has_choice else found)
        except (OSError, Skip) as error:
            listing.skip(found.path, error)
    listing.found = chosen
