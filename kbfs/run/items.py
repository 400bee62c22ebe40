"""What a run hands to its caller: folders, files and handles."""

import random
from dataclasses import dataclass, field

from kbfs.core.basis import Departure
from kbfs.core.errors import KbfsError
from kbfs.core.nodes import Node
from kbfs.run.draft import Draft


@dataclass(eq=False, slots=True, weakref_slot=True)
class Folder:
    node: Node
    # When its names last changed in this run. Python's importer and git's caches rely on that.
    changed: int = 0


@dataclass(slots=True)
class RefusedBytes:
    """Lets the writes that follow a refusal add to its conflict."""

    conflict: int
    size: int
    last_offer: tuple[int, bytes] | None  # None: the refused write was not at the end
    more: bytearray = field(default_factory=bytearray)
    cut_short: bool = False


@dataclass(eq=False, slots=True, weakref_slot=True)
class File:
    """One version of a document, plus this run's own writes to it.

    An outside version is another File, and so another inode: the kernel's pages never mix two.
    """

    node: Node
    draft: Draft | None = None
    handles: set["Handle"] = field(default_factory=set)
    # Set in this run and not stored yet:
    mode: int | None = None
    mtime: int | None = None
    scratch: bool = False  # an editor's swap or lock file
    unlinked: bool = False  # its writes go nowhere
    retired: bool = False  # by the run's own doing, its name shows another File now
    departed: Departure | None = None  # it was created where the basis has a document
    failure: KbfsError | None = None  # it commits nothing more
    refused: RefusedBytes | None = None
    doubtful: bool = False  # when the store was last asked, a commit would have failed
    asked_at: float = 0

    @property
    def size(self) -> int:
        return self.draft.size if self.draft else self.node.size

    @property
    def is_dirty(self) -> bool:
        return self.draft is not None and self.draft.pending is not None

    @property
    def is_kept_local(self) -> bool:
        return self.scratch or self.unlinked


@dataclass(eq=False, slots=True)
class Handle:
    file: File
    writable: bool
    append: bool
    wrote: bool = False  # since the last commit
    emptied: bool = False  # by O_TRUNC or creation; that alone waits for release or fsync
    id: int = field(default_factory=lambda: random.getrandbits(63))


Item = Folder | File
