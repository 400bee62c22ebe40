"""What upkeep has done, what it is behind with, and the sentences that say so."""

from datetime import datetime
from typing import Literal, NamedTuple

from kbfs.model.phrases import count

Cause = Literal[
    "failed",  # the job's last turn; `about` is the error
    "unindexed",  # `about` is how many documents
    "lapsed",  # the lease of the run `about`, which was last renewed `at`
    "unconfirmed",  # the retention is from before gc ran by itself
    "shortened",  # the retention, which comes into force `at`
    "overdue",  # gc, since `at`
    # The horizon stays before this one. `about` is its id, and `at` its time:
    "proposal",
    "hold",
    "run",
    "interrupted",
]


class Lag(NamedTuple):
    """One reason why a job of upkeep is behind or blocked."""

    base: str | None  # None for the store as a whole
    job: str
    cause: Cause
    about: str | None
    at: datetime | None
    is_stuck: bool  # `doctor` fails on it; the others are harmless, or not yet a day old

    @property
    def sentence(self) -> str:
        """What is the matter, and what to do about it."""
        base, about = self.base or "the store", self.about
        at = f"{self.at.astimezone():%Y-%m-%d %H:%M}" if self.at else ""
        stopped = f"gc of {base} cannot get past"
        match self.cause:
            case "failed":
                return f"The {self.job} job of {base} has failed; try `kbfs upkeep`. {about}"
            case "unindexed":
                waiting = count(int(about or 0), "document")
                return f"The index of {base} lacks {waiting}; `kbfs upkeep` reads them now."
            case "lapsed":
                return f"Run {about} of {base} has been silent since {at}; `kbfs recover` ends it."
            case "unconfirmed":
                return (
                    f"The retention of {base} is from before the upgrade, and erases nothing "
                    f"until you run `kbfs gc --base {base}` once."
                )
            case "shortened":
                return f"The retention of {base} was shortened, so gc erases nothing before {at}."
            case "overdue":
                return f"gc of {base} has been due since {at}; run `kbfs upkeep` or `kbfs serve`."
            case "proposal" | "hold":
                what = f"{self.cause} {about}, open since {at}"
                return f"{stopped} {what}; see `kbfs {self.cause}s show {about}`, and decide it."
            case "run":
                return f"{stopped} run {about}, live since {at}; see `kbfs runs show {about}`."
            case "interrupted":
                return f"{stopped} run {about} for a day from {at}, as it may yet come back."


class Kept(NamedTuple):
    """One turn that a job of upkeep has had."""

    base: str | None  # None for the store as a whole
    job: str
    error: str | None
