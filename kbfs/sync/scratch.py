"""What an import leaves out as scratch."""

import contextlib
import functools
import os
from collections.abc import Container, Mapping
from pathlib import Path

import trio

from kbfs.model.names import IGNORE_FILE
from kbfs.model.nodes import Kind
from kbfs.store.reader import Reader
from kbfs.store.scratch import stored_rules
from kbfs.sync.listing import Ignores
from kbfs.text.scratch import MAX_SIZE, ScratchRules


async def scratch_in(
    root: Path, reader: Reader | None, synced: Mapping[str, Kind]
) -> tuple[Ignores, str | None]:
    """Gives the test for the folder's paths, and what is wrong with its rules, if anything. Those
    are the folder's `.kbfsignore`, or else the base's, which `reader` reads if it exists. A path
    that is synced or stored is never scratch, nor is one that a synced path may have become when a
    folder above it moved. The test is for the listing's worker thread."""
    rules = _own_rules(root) or (await stored_rules(reader) if reader else ScratchRules())

    @functools.cache
    def stored() -> Container[str]:
        return trio.from_thread.run(reader.tree, reader.base.root.id) if reader else ()

    by_name: dict[str, list[str]] = {}
    for each in synced:
        by_name.setdefault(each.rpartition("/")[2], []).append(each)

    @functools.cache
    def missing(name: str) -> set[tuple[str, Kind]]:
        """The ruled parts of the synced paths with this last name that the folder no longer has."""
        parts = ((path, rules.ruled_part(path, synced[path])) for path in by_name.get(name, ()))
        return {
            (part, synced[path])
            for path, part in parts
            if part and not os.path.lexists(root / path)
        }

    def is_left_out(path: str, kind: Kind) -> bool:
        if (part := rules.ruled_part(path, kind)) is None or path in synced:
            return False
        return (part, kind) not in missing(path.rpartition("/")[2]) and path not in stored()

    return is_left_out, rules.problem and f"{IGNORE_FILE}: {rules.problem}."


def _own_rules(root: Path) -> ScratchRules | None:
    file = root / IGNORE_FILE
    with contextlib.suppress(OSError):  # the import names a file that it cannot read
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as opened:
                return ScratchRules.parse(opened.read(MAX_SIZE + 1))
    return None
