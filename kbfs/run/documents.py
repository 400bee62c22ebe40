"""Writes, moves and removes documents by path. Commands, the daemon and the tools all call this.

Each function changes one run's workspace, whose lock its caller holds. As in any run, a write is
committed at once, and a move or a removal goes into the journal. A command outside a run is a run
of its own, which commits that journal before it ends (`documents/operations.py`).

A change has three steps:

1. It looks the paths up, and raises whatever is wrong with them. Nothing has changed so far.
2. It asks the workspace's observer to make way. A mount or a copy refuses if the change would
   destroy bytes that only it has, such as those of a file that is still being written.
3. It changes the workspace, and tells the observer which nodes it touched, so that the run's folder
   shows the result before the caller hears of it.

There is one `write`. Its callers differ only in how they make their offer from the stored document:
`put` checks a version that was stated, and the tools edit, append, or replace what was read.
"""

import contextlib
import errno
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Sequence
from typing import NamedTuple

import trio

from kbfs.model import phrases
from kbfs.model.change import Refusal
from kbfs.model.errors import Errno, Invalid, KbfsError, Refused, Remedy
from kbfs.model.names import Ref, check_size
from kbfs.model.nodes import Node, Place
from kbfs.planners.writing import CONFLICT_KINDS, Standing, standing_of
from kbfs.run import paths
from kbfs.run.assess import Offer, Seen
from kbfs.run.saver import Outdated
from kbfs.run.workspace import Workspace
from kbfs.store.contents import has_bytes
from kbfs.store.source import Source

_RACING_SECONDS = 60
_LONGEST_PAUSE = 0.02  # seconds
_NOTHING = Node("", None, "", "document")  # what a writer sees at a free name

# Makes an offer from the stored document, or from None if the name is free. It gives None if that
# document needs no change.
Compose = Callable[[Node | None], Awaitable[Offer | None]]


class Expected(NamedTuple):
    """What the caller of a change believes to be at its path."""

    version: int | None = None  # 0 says that the name is free
    force: bool = False  # any version will do
    id: str | None = None  # another document may have taken the name, and have the same version
    # The end of its content's hash. It decides in place of the version, since all the texts that a
    # draft has for a document in turn have the same number.
    digest: str | None = None

    def has_version_of(self, node: Node) -> bool:
        if self.digest:
            return (node.hash or "").endswith(self.digest)
        return self.version in (None, node.version)


def offer_over(seen: Node | None, source: Source, *, is_edit: bool) -> Offer:
    """Makes an offer of bytes that replace the version `seen`. If that is no longer the stored one,
    an edit is composed again, and any other offer is refused."""
    offer = Offer(Seen(seen or _NOTHING), source, "document", None, time.time_ns())
    offer.is_edit, offer.is_exact = is_edit, not is_edit
    return offer


async def write(
    workspace: Workspace, ref: Ref, compose: Compose, known: Container[str] = ()
) -> Node:
    """Stores what `compose` offers, with any folders that it needs, and gives the new version. If
    others have taken one of the `known` documents from the name, the write is refused once."""
    workspace.check_writable()
    deadline, has_lost = time.monotonic() + _RACING_SECONDS, False
    while time.monotonic() < deadline:
        with contextlib.suppress(Outdated):
            return await _write_once(workspace, ref, compose, known)
        if has_lost:  # without a random pause, the last race's winner would win the next too
            await trio.sleep(random.uniform(0, _LONGEST_PAUSE))
        has_lost = True
    raise KbfsError("Nothing was changed, as others keep changing that document; try again.")


async def _write_once(
    workspace: Workspace, ref: Ref, compose: Compose, known: Container[str]
) -> Node:
    stored = await paths.look_up(workspace, ref)
    if stored and stored.is_folder:
        raise paths.is_a_folder(ref)
    if ref.has_slash:
        raise Invalid("The path ends in a slash; name a document, and its folders are made for it.")
    if stored:
        workspace.check_scope(stored.place)
    else:
        await _check_room(workspace, ref)
    offer = await compose(stored)
    await _make_way(workspace, ref, [stored] if stored else [])
    if offer is None:
        assert stored
        return stored
    check_size(offer.source.size + offer.seen.node.size * offer.appends, workspace.max_size)
    async with _room(workspace, ref) as (place, touched):
        offer.new_folders = [folder.id for folder in touched]
        if stored is None:
            seen = await workspace.claim(place, asks=bool(known))
            is_missed = seen.departed and seen.departed.node in known
            offer.seen = seen if is_missed else Seen(seen.node)
            if seen.node.version:
                # The name continues a document that the run had removed or moved. The offer was not
                # made from that, so it is no edit, and must not replace what others wrote there.
                offer.is_edit, offer.is_exact, offer.mode = False, True, _NOTHING.mode
        touched.append(offer.seen.node)
        touched[-1] = (await workspace.save(offer)).node
        return touched[-1]


async def put(workspace: Workspace, ref: Ref, source: Source, expected: Expected) -> Node:
    """Stores bytes if the name stands as the caller states. If not, it raises `Refused`, and keeps
    the bytes in a conflict unless the caller has stated nothing."""

    async def compose(stored: Node | None) -> Offer | None:
        check_size(source.size, workspace.max_size)  # first, or a conflict would keep the bytes
        standing = standing_of(stored, expected.version, force=expected.force, node_id=expected.id)
        if stored and expected.digest and standing is not Standing.BLOCKED:
            standing = Standing.CURRENT if expected.has_version_of(stored) else Standing.EDITED
        may_be_same = stored and stored.kind == "document" and standing is not Standing.BLOCKED
        if may_be_same and await has_bytes(workspace.contents, stored, source):
            return None
        if standing in (Standing.FREE, Standing.CURRENT):
            return offer_over(stored, source, is_edit=True)
        node, version = (stored.id, stored.version) if stored else (expected.id, 0)
        if standing is Standing.TAKEN and expected.version is None:
            exists = Refused(f"{ref} exists at version {version}.", version=version)
            raise exists.advising(Remedy.EXPECT_OR_FORCE, version=version)
        now, basis = f"is at version {version}" if stored else "does not exist", expected.version
        if standing is Standing.BLOCKED:
            now, basis = "is another document now", None
        elif stored and expected.digest:
            now, basis = "has another text now", None
        refusal = Refusal(CONFLICT_KINDS[standing], ref.path, node, cause=node)
        conflict = await workspace.log_conflict(
            refusal._replace(basis_version=basis or None), source
        )
        raise Refused(
            f"{ref} {now}, so the write was refused and kept as conflict {conflict}; "
            "read it again, then repeat your edit.",
            conflict,
            version,
        )

    node = await write(workspace, ref, compose)
    workspace.vouch(node)  # the caller has all of this text, so its next save may start from it
    return node


async def make_folder(workspace: Workspace, ref: Ref) -> Node:
    """Makes an empty folder, and those above it."""
    workspace.check_writable()
    if await paths.look_up(workspace, ref):
        raise Errno(errno.EEXIST, f"{ref} exists; choose another name.")
    await _make_way(workspace, ref)
    async with _room(workspace, ref) as (place, touched):
        touched.append(await workspace.mkdir(place, paths.FOLDER_MODE))
        return touched[-1]


async def move(
    workspace: Workspace, old: Ref, new: Ref, expected: Expected, *, into: bool = True
) -> tuple[Node, Ref]:
    """Moves as `mv` does, and gives the node and its new path. It replaces a document only with
    `force`. Without `into`, a folder at `new` is in the way, and does not take the node in."""
    if old.base != new.base:
        across = Errno(errno.EXDEV, "A document cannot move between bases.")
        raise across.advising(Remedy.COPY_AND_REMOVE)
    node = await _find_expected(workspace, old, expected)
    taken = await paths.look_up(workspace, new)
    # A slash asks for a folder. A folder that moves is one itself, so it takes a free name.
    goes_in = (new.has_slash or taken.is_folder) if taken else new.has_slash and not node.is_folder
    if into and goes_in and not (node.is_folder and new == old):
        new = new.child(node.name)
        taken = await paths.look_up(workspace, new)
    if into and new == old:
        return node, new
    if taken and (taken.is_folder or node.is_folder or not into):
        raise Errno(errno.EEXIST, f"{new} exists; delete it first, or choose another name.")
    if taken and not expected.force:
        raise Refused(f"{new} exists.", version=taken.version).advising(Remedy.FORCE)
    await _check_room(workspace, new)
    replaced = [taken] if taken else []
    await _make_way(workspace, old)
    await _make_way(workspace, new, replaced)
    async with _room(workspace, new) as (place, touched):
        await workspace.move(node, node.place, place, taken)
        touched += [*replaced, node]
    return node, new


async def remove(workspace: Workspace, ref: Ref, expected: Expected, recursive: bool) -> int:
    """Removes a document or a folder, and says how many documents went. As with `rm -r`, those that
    are refused stay, with their folders, and the others go."""
    top = await _find_expected(workspace, ref, expected)
    if top.is_folder and not recursive and await workspace.names(top.id):
        raise Errno(errno.ENOTEMPTY, f"{ref} is not empty.").advising(Remedy.RECURSE)
    nodes = [top, *((await workspace.tree(top.id)).values() if top.is_folder else ())]
    await _make_way(workspace, ref, nodes)
    refusals: list[Refused] = []
    touched: list[Node] = []
    try:
        for node in reversed(nodes):
            try:
                if not (node.is_folder and await workspace.names(node.id)):
                    await workspace.remove(node, node.place)
                    touched.append(node)
            except Refused as refused:
                refusals.append(refused)
    finally:
        await workspace.observer.changed_by_path(touched)
    deleted = sum(not node.is_folder for node in touched)
    if refusals and deleted:
        also = f"The rest of {ref} was deleted: {phrases.count(deleted, 'document')}."
        refusals[0].reworded(f"{refusals[0]} {also}").details["also"] = phrases.printable(also)
    if refusals:
        raise refusals[0]
    return deleted


async def saw(workspace: Workspace, ref: Ref, shown: bytes | str) -> Node | None:
    """Vouches for a text that a model was shown, and gives the version that has it, if any. It
    takes the lock itself."""
    async with workspace.lock:
        nodes = await paths.walk(workspace, ref)
        is_document = len(nodes) > len(ref.names) and nodes[-1].kind == "document"
        return await workspace.vouch_for(nodes[-1], shown) if is_document else None


async def _find_expected(workspace: Workspace, ref: Ref, expected: Expected) -> Node:
    """What is to be moved or removed, if it is what the caller expects and may leave its place."""
    workspace.check_writable()
    if not ref.names:
        raise Errno(errno.EINVAL, f'"{ref}" is a whole base.').advising(Remedy.NAME_A_PATH)
    if (node := await paths.look_up(workspace, ref)) is None:
        raise paths.missing(ref)
    if ref.has_slash and not node.is_folder:
        raise paths.not_a_folder(ref)
    workspace.check_scope(node.place)
    if not expected.has_version_of(node) or expected.id not in (None, node.id):
        raise Refused(f"{ref} has changed; look at it, then try again.", version=node.version)
    return node


async def _check_room(workspace: Workspace, ref: Ref) -> None:
    """Raises if a path may not be written to. It comes early, so that no conflict records a name
    that the rules deny."""
    folders, place, _ = await paths.make_room(workspace, ref)
    workspace.check_scope(folders[0].target if folders else place)


async def _make_way(workspace: Workspace, ref: Ref, doomed: Sequence[Node] = ()) -> None:
    """Readies the run's folder for a change at a path, which replaces or removes `doomed`."""
    if not await workspace.observer.make_way(ref.names, await paths.walk(workspace, ref), doomed):
        raise Refused(
            f"{ref} has changes in the run's folder that are not stored, or scratch; close or "
            "delete that there, then try again."
        )


@contextlib.asynccontextmanager
async def _room(workspace: Workspace, ref: Ref) -> AsyncIterator[tuple[Place, list[Node]]]:
    """Makes a path's folders, which go again after a failure. It gives the path's place, and a list
    of those folders, to which the caller adds the nodes that it touches. The run's folder then
    shows all of them, also if the change fails halfway."""
    steps, place, _ = await paths.make_room(workspace, ref)
    touched: list[Node] = []
    try:
        for step in steps:
            at = Place(touched[-1].id, step.target.name) if touched else step.target
            touched.append(await workspace.mkdir(at, step.mode))
        yield Place(touched[-1].id, place.name) if touched else place, touched
    except BaseException:
        for folder in touched[: len(steps)]:
            workspace.retract(folder.id)
        raise
    finally:
        await workspace.observer.changed_by_path(touched)
