"""What a mounted base hands to its caller: folders, files and handles."""

import random
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from kbfs.frontends.posix.draft import Draft
from kbfs.frontends.posix.lifecycle import Stage
from kbfs.model.errors import KbfsError
from kbfs.model.nodes import Node, Place
from kbfs.planners.basis import Departure
from kbfs.run import Offer, Seen

_MOST_KEPT = 256 * 1024


@dataclass(eq=False, slots=True)
class Folder:
    """A folder, for as long as the kernel may refer to it."""

    node: Node
    # When its names last changed in this run. Python's importer and git's caches rely on that.
    changed: int = 0
    handed_out: float = 0  # when the kernel was last given one of its names


@dataclass(slots=True)
class RefusedBytes:
    """Collects the writes that follow a refusal, to be added to its conflict."""

    conflict: int
    last_write: tuple[int, bytes] | None  # None: what follows cannot be placed
    more: bytearray = field(default_factory=bytearray)
    unsent: bool = False
    tail: bytes = b""  # the end of the conflict's bytes, since a denied term may begin there

    def add(self, offset: int, data: bytes) -> None:
        """Collects one failed write. A failure leaves the offset where it was. There bash writes
        its next line, which is kept, while Python writes the same bytes again, which are not."""
        if self.last_write and self.last_write[0] == offset and self.last_write[1].startswith(data):
            return
        self.unsent = True
        # bash's echo writes line by line, and after an error skips to its final newline.
        if self.last_write is None or data == b"\n" or len(self.more) > _MOST_KEPT:
            self.last_write = None
        else:
            self.more += data
            self.last_write = (offset, data)


class Answer(NamedTuple):
    """Whether the journal stood in the way of a commit when the store was last asked, and when."""

    is_blocked: bool = False
    at: float = 0


NOT_ASKED = Answer()


@dataclass(eq=False, slots=True)
class File:
    """One version of a document, plus this run's own writes to it.

    An outside version is another File, and so another inode: the kernel's pages never mix two.
    """

    node: Node
    stage: Stage = Stage.SHOWN
    draft: Draft | None = None
    handles: tuple["Handle", ...] = ()
    old_names: tuple[Place, ...] = ()  # those that it has kept since `link` gave it a new one
    # Set in this run and not stored yet:
    mode: int | None = None
    mtime: int | None = None
    departed: Departure | None = None  # it was created where the basis has a document
    answer: Answer = NOT_ASKED
    # Only in the stage FAILED:
    failure: KbfsError | None = None
    refused: RefusedBytes | None = None
    unstored: Offer | None = None  # what the database failed to take

    @property
    def seen(self) -> Seen:
        return Seen(self.node, self.departed)

    @property
    def size(self) -> int:
        return self.draft.size if self.draft else self.node.size

    @property
    def is_dirty(self) -> bool:
        return self.draft is not None and self.draft.pending is not None

    @property
    def is_idle(self) -> bool:
        """Whether it is no more than its stored node, and so can be made again from that."""
        is_stored = self.stage is Stage.SHOWN and self.mode is None and self.mtime is None
        return is_stored and not (self.handles or self.draft or self.old_names)

    @property
    def is_kept_local(self) -> bool:
        return self.stage in (Stage.SWAP, Stage.UNLINKED)

    @property
    def is_superseded(self) -> bool:
        return self.stage in (Stage.RETIRED, Stage.FAILED)

    def keep_attributes(self, mode: int | None, mtime: int | None) -> None:
        """Notes that the store has taken these, for those that are not None."""
        node = self.node
        self.node = node._replace(
            mode=node.mode if mode is None else mode, mtime=node.mtime if mtime is None else mtime
        )
        self.mode = self.mtime = None

    def drop(self, handle: "Handle") -> None:
        index = self.handles.index(handle)
        self.handles = self.handles[:index] + self.handles[index + 1 :]


@dataclass(eq=False, slots=True)
class Handle:
    """One open of a file."""

    file: File
    writable: bool
    append: bool
    wrote: bool = False  # since the last commit
    emptied: bool = False  # by O_TRUNC or creation; that alone waits for release or fsync
    has_read: bool = False
    compared: int = 0  # how many bytes have been compared to judge its writes before its close
    id: int = field(default_factory=partial(random.getrandbits, 63))


FileOrFolder = Folder | File
