"""One run, with no kernel and no folder in sight.

A `LiveRun` has a `Workspace` for each of its bases. Other packages may import the names below,
and the modules `paths` and `documents`, which work on a workspace by BASE/PATH.
"""

from kbfs.workspace.assess import Ending, Offer, Seen, Situation
from kbfs.workspace.burst import ANSWER_LIFE
from kbfs.workspace.ending import Reconciled
from kbfs.workspace.frontend import DRAIN, Frontend
from kbfs.workspace.run import LiveRun
from kbfs.workspace.saver import NoLongerOwn, Undecided
from kbfs.workspace.search import Wanted
from kbfs.workspace.state import Observer
from kbfs.workspace.status import NOTHING, RunStatus
from kbfs.workspace.workspace import Workspace

__all__ = [
    "ANSWER_LIFE",
    "DRAIN",
    "NOTHING",
    "Ending",
    "Frontend",
    "LiveRun",
    "NoLongerOwn",
    "Observer",
    "Offer",
    "Reconciled",
    "RunStatus",
    "Seen",
    "Situation",
    "Undecided",
    "Wanted",
    "Workspace",
]
