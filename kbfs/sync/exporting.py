"""Writes a base out, as it stood at one moment."""

import os
from dataclasses import dataclass
from pathlib import Path

from kbfs import checks
from kbfs.history import rows
from kbfs.model.errors import KbfsError
from kbfs.model.moments import At
from kbfs.model.names import stays_inside
from kbfs.model.nodes import Node
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from kbfs.store.source import batches, blocks
from kbfs.sync.listing import Progress


@dataclass(frozen=True)
class Exported:
    """What an export wrote, and what it left out."""

    base: str
    documents: int
    skipped: dict[str, str]  # path -> why


async def export_folder(
    database: Database,
    base: str,
    folder: checks.Folder,
    *,
    at: At | None = None,
    progress: Progress = lambda done, total: None,
) -> Exported:
    """Writes a base to a new or empty folder, as it is, or as it was `at` a snapshot, a time, a
    revision or the start of a run."""
    base, folder = checks.text(base, "base"), checks.folder(folder)
    when = None if at is None else checks.when(at)
    reader = await Reader.open(database, base)
    contents = Contents(reader)
    nodes = await (rows.part_at(reader, when) if when else reader.tree(reader.base.root.id))
    return await write_out(base, contents, nodes, folder, progress)


async def write_out(
    base: str, contents: Contents, nodes: dict[str, Node], folder: Path, progress: Progress
) -> Exported:
    """Writes nodes to their paths, which must name each folder before what it holds."""
    tree = list(nodes.items())
    _make_empty(folder)
    skipped: dict[str, str] = {}
    documents = done = 0
    for batch in batches(tree, lambda each: each[1].size):
        progress(done, len(tree))
        await contents.fetch_small(node for _, node in batch)
        done += len(batch)
        for path, node in batch:
            try:
                await _write(contents, folder / path, node, path.count("/"))
            except OSError as error:
                skipped[path] = f"it cannot be written ({error.strerror})"
            except UnicodeEncodeError:
                skipped[path] = "the locale cannot spell its name; set PYTHONUTF8=1"
            else:
                documents += not node.is_folder
    # Last and deepest first: filling a folder changes its time, and may need rights that it lacks.
    for path, node in reversed(tree):
        if node.is_folder and path not in skipped:
            _stamp(folder / path, node)
    progress(len(tree), len(tree))
    return Exported(base, documents, skipped)


def _make_empty(folder: Path) -> None:
    """Provides an empty folder, where no symlink is in the way and nothing is overwritten."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        occupied = any(folder.iterdir())
    except OSError as error:
        raise KbfsError(f"{folder} cannot be used ({error.strerror}); give a new folder.") from None
    if occupied:
        raise KbfsError(f"{folder} is not empty; give a new or empty folder.")


async def _write(contents: Contents, path: Path, node: Node, depth: int) -> None:
    if node.is_folder:
        path.mkdir(0o700)
    elif node.kind == "symlink":
        target = await contents.read(node.content, 0, 4097)
        if not stays_inside(target, depth):
            raise OSError(0, "a symlink that would leave the folder")
        os.symlink(target, path)
    else:
        with path.open("xb") as file:
            async for block in blocks(contents.source(node.content)):
                file.write(block)
        _stamp(path, node)


def _stamp(path: Path, node: Node) -> None:
    os.utime(path, ns=(node.mtime, node.mtime))
    path.chmod(node.mode)
