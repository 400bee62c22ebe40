"""Reads the folder of a sync."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import trio

from kbfs.commands.importing import Progress
from kbfs.commands.listing import Found, Listing, Skip, list_folder, opened
from kbfs.core.content import CHUNK_SIZE, Content
from kbfs.core.errors import KbfsError
from kbfs.core.remedies import Remedy
from kbfs.core.safety import is_hidden
from kbfs.core.tracking import Present, Tracked
from kbfs.store.source import blocks

_TURN = 1000  # files read between two turns for other tasks


class Folder(NamedTuple):
    """The folder as it was read."""

    root: Path
    listing: Listing
    found: Mapping[str, Found]
    present: Mapping[str, Present]


async def list_source(root: Path, tracked: dict[str, Tracked]) -> Listing:
    """As in git, a path that is tracked already stays so, whatever .gitignore says."""
    from kbfs.commands.sync.ignoring import GitIgnore  # its library would slow every command

    rules = GitIgnore(root)
    listing = await list_folder(
        root, lambda path, kind: path not in tracked and rules.ignores(path, kind)
    )
    _check_not_empty(root, listing, tracked)
    return listing


def _check_not_empty(root: Path, listing: Listing, tracked: dict[str, Tracked]) -> None:
    """A checkout that has failed looks just like a folder from which all was deleted."""
    had = [each.path for each in tracked.values() if each.kind != "folder" and not each.is_gone]
    has = [*(each.path for each in listing.found if each.kind != "folder"), *listing.skipped]
    if had and (not has or (all(map(is_hidden, has)) and not all(map(is_hidden, had)))):
        raise KbfsError(f"{root} has no documents, so nothing was changed.").advising(
            Remedy.CHECK_FOLDER
        )


async def read_source(root: Path, listing: Listing, limit: int, progress: Progress) -> Folder:
    """Hashes every file, as a fresh checkout has no time that could be trusted."""
    present = {}
    for number, found in enumerate(listing.found):
        if number % _TURN == 0:
            progress(number, len(listing.found))
            await trio.lowlevel.checkpoint()
        try:
            content = None
            if found.kind != "folder":
                with opened(root, found, limit) as source:
                    chunks = [Content.of(chunk) async for chunk in blocks(source, 0, CHUNK_SIZE)]
                content = Content.joining(chunks or [Content.of(b"")]).hash
            present[found.path] = Present(found.kind, content, found.mode, found.mtime)
        except (OSError, Skip) as error:
            listing.skip(found.path, error)
    progress(len(listing.found), len(listing.found))
    return Folder(root, listing, {found.path: found for found in listing.found}, present)
