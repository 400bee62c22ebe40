"""The life of a `File`. Every change of its stage is in the table below.

A File starts SHOWN, or SWAP if it is an editor's swap or lock file. Programs may keep it open
after its name has passed to something else, and its stage says what then becomes of their writes.
"""

from enum import Enum, auto


class Stage(Enum):
    """Whether a name shows the file, and where its writes go."""

    SHOWN = auto()  # its name shows it, and its writes are committed
    SWAP = auto()  # its name shows it, and its writes stay in the run
    RETIRED = auto()  # its name shows another File, but its writes are still offered
    UNLINKED = auto()  # it has no name, and its writes go nowhere, as on a local disk
    FAILED = auto()  # its name shows what is stored, and it repeats its error


class Event(Enum):
    """What can happen to a file."""

    STORED = auto()  # the store now has exactly its bytes at its name
    RETIRE = auto()  # by the run's own doing, something else belongs at its name
    UNLINK = auto()
    FAIL = auto()  # a write or a commit was refused, or could not be made


_ENDS = {Event.UNLINK: Stage.UNLINKED, Event.FAIL: Stage.FAILED}
_NEXT = {
    Stage.SHOWN: {Event.RETIRE: Stage.RETIRED, **_ENDS},
    Stage.SWAP: {Event.STORED: Stage.SHOWN, **_ENDS},
    Stage.RETIRED: {Event.STORED: Stage.SHOWN, **_ENDS},
    Stage.UNLINKED: {Event.FAIL: Stage.FAILED},
    Stage.FAILED: {},
}


def after(stage: Stage, event: Event) -> Stage:
    """An event that the table does not name leaves the stage as it is."""
    return _NEXT[stage].get(event, stage)
