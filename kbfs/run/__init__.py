"""One run, with no kernel and no folder in sight.

A `LiveRun` has a `Workspace` for each of its bases. Other packages may import the names below,
and three modules: `paths` and `documents`, which work on a workspace by BASE/PATH, and `command`.
"""

from kbfs.run.assess import Ending as Ending, Offer as Offer, Seen as Seen, Situation as Situation
from kbfs.run.burst import ANSWER_LIFE as ANSWER_LIFE
from kbfs.run.drafts import DraftReader as DraftReader
from kbfs.run.frontend import DRAIN as DRAIN, Frontend as Frontend
from kbfs.run.live import LiveRun as LiveRun
from kbfs.run.lock import Lock as Lock
from kbfs.run.reconciling import Reconciled as Reconciled
from kbfs.run.saver import NoLongerOwn as NoLongerOwn, Undecided as Undecided
from kbfs.run.search import Wanted as Wanted
from kbfs.run.state import Observer as Observer
from kbfs.run.status import NOTHING as NOTHING, RunStatus as RunStatus
from kbfs.run.workspace import Workspace as Workspace
