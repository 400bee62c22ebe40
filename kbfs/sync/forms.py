"""Chooses between a file's own bytes and those that git would commit for it."""

from collections.abc import Mapping
from pathlib import Path

from kbfs.model.content import CHUNK_SIZE, Content
from kbfs.model.nodes import Node
from kbfs.model.tracked import Tracked
from kbfs.store.source import blocks
from kbfs.sync.listing import Found, Listing, Missing, Skip, opened
from kbfs.sync.tracking import known_form


async def hash_of(root: Path, found: Found, limit: int) -> str:
    with opened(root, found, limit) as source:
        chunks = [Content.of(chunk) async for chunk in blocks(source, 0, CHUNK_SIZE)]
    return Content.joining(chunks or [Content.of(b"")]).hash


async def choose_forms(
    root: Path,
    listing: Listing,
    limit: int,
    stored: Mapping[str, Node],
    tracked: Mapping[str, Tracked],
) -> None:
    """Takes each file in the form that the base knows already, so that another clone's settings
    change nothing."""
    synced = {was.content for was in tracked.values()}

    async def choose(found: Found) -> Found:
        path = found.path
        forms = [found, *filter(None, [listing.other_forms.get(path)])]
        hashes = [await hash_of(root, form, limit) for form in forms]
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
