"""One run, with no kernel and no folder in sight.

A `LiveRun` has a `Workspace` for each of its bases. Other packages may import the names below,
and the modules `paths` and `documents`, which work on a workspace by BASE/PATH.
"""

from kbfs.run.assess import Ending, Offer, Seen, Situation
from kbfs.run.burst import ANSWER_LIFE
from kbfs.run.ending import Reconciled
from kbfs.run.frontend import DRAIN, Frontend
from kbfs.run.live import LiveRun
from kbfs.run.saver import NoLongerOwn, Undecided
from kbfs.run.search import Wanted
from kbfs.run.state import Observer
from kbfs.run.status import NOTHING, RunStatus
from kbfs.run.workspace import Workspace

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
