"""Writes a base out as it would be if a proposal were approved now, for its owner to try."""

import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kbfs import checks
from kbfs.history.effects import by_path
from kbfs.model.errors import Remedy, Unknown
from kbfs.model.names import stays_inside
from kbfs.model.nodes import Content, Node, Place
from kbfs.model.pages import More
from kbfs.planners.applying import after_step
from kbfs.planners.plan import Survey
from kbfs.store.calls import Database
from kbfs.store.contents import Contents
from kbfs.store.forecast import Forecaster
from kbfs.store.reader import Also, Reader
from kbfs.store.source import BATCH_SIZE, batches
from kbfs.sync.exporting import Exported, write_out
from kbfs.sync.listing import Progress

_CLASHES = "its change clashes with a later one, so it is left out"


class _Trial(NamedTuple):
    base: str
    contents: Contents
    nodes: dict[str, Node]  # by path
    clashes: list[str]


async def export_proposal(
    database: Database,
    id: int,
    folder: checks.Folder,
    *,
    progress: Progress = lambda done, total: None,
) -> Exported:
    """Writes a base to a new or empty folder, as approving an open proposal would leave it now.
    The changes that clash are left out, and named in `skipped`. The store does not change."""
    folder = checks.folder(folder)
    base, contents, nodes, clashes = await _trial(database, id)
    done = await write_out(base, contents, nodes, folder, progress)
    return replace(done, skipped=dict.fromkeys(clashes, _CLASHES) | done.skipped)


async def archive_proposal(database: Database, id: int) -> More[bytes]:
    """What `export_proposal` writes, as the blocks of a tar archive."""
    return (await open_archive(database, id))[0]


async def open_archive(database: Database, id: int) -> tuple[More[bytes], int]:
    """The archive's blocks, and its size."""
    _, contents, nodes, _ = await _trial(database, id)
    parts: list[bytes | Content] = []
    for path, node in nodes.items():
        member = tarfile.TarInfo(path)
        member.mode, member.mtime = node.mode, node.mtime // 10**9
        if node.is_folder:
            member.type = tarfile.DIRTYPE
        elif node.kind == "document":
            member.size = node.size
        elif stays_inside(target := await contents.read(node.content, 0, 4097), path.count("/")):
            member.type, member.linkname = tarfile.SYMTYPE, target.decode(errors="surrogateescape")
        else:
            continue
        parts.append(member.tobuf(encoding="utf-8"))
        parts += [node.content, bytes(-node.size % tarfile.BLOCKSIZE)] * bool(member.size)
    parts.append(bytes(2 * tarfile.BLOCKSIZE))
    todo = batches(_spans(parts), lambda span: span[2])

    async def more() -> Sequence[bytes] | None:
        if not (batch := next(todo, None)):
            return None
        await contents.fetch(p for p, _, _ in batch if isinstance(p, Content) and p.is_chunk)
        return [p if isinstance(p, bytes) else await contents.read(p, *span) for p, *span in batch]

    return more, sum(length for _, _, length in _spans(parts))


def _spans(parts: Iterable[bytes | Content]) -> Iterator[tuple[bytes | Content, int, int]]:
    """Each part with an offset and a length. A large content has several."""
    for part in parts:
        if isinstance(part, bytes):
            yield part, 0, len(part)
        else:
            starts = range(0, part.size, BATCH_SIZE)
            yield from ((part, at, min(BATCH_SIZE, part.size - at)) for at in starts)


async def _base_of_open(database: Database, id: int) -> str:
    if found := await database.proposals(only=checks.serial(id)):
        return found[0].base
    raise Unknown(f"There is no open proposal {id}.").advising(Remedy.LIST_PROPOSALS)


async def _trial(database: Database, id: int) -> _Trial:
    reader = await Reader.open(database, await _base_of_open(database, id))
    root = reader.base.root
    stored = {node.id: node for node in (root, *(await reader.tree(root.id)).values())}
    whole = Survey(stored, Counter(node.parent for node in stored.values() if node.parent))

    async def survey_of(nodes: Iterable[str], places: Iterable[Place], also: Also) -> Survey:
        return whole  # the very snapshot that is written out

    forecaster = await Forecaster.open(reader, id)
    await _base_of_open(database, id)  # a run that has continued it meanwhile took its changes
    forecast = await forecaster.forecast(survey_of=survey_of)
    steps = forecast.approval.steps.items()
    after = forecast.sized({node: after_step(step, stored.get(node)) for node, step in steps})
    nodes = by_path(root.id, (node for node in (stored | after).values() if node.live))
    clashes = [each.path for each in forecast.approval.refusals.values()]
    return _Trial(reader.base.name, forecaster.contents, nodes, clashes)
