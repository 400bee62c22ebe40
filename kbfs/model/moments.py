"""Snapshots, and the ways to name a moment in a base's past."""

import re
from datetime import datetime
from typing import NamedTuple, TypedDict

from kbfs.model.errors import Invalid

# A snapshot's name, a run's id, a time or a revision. A text may also spell either of the last two.
At = str | datetime | int

_RUN = re.compile("[0-9a-f]{16}", re.IGNORECASE)
_REVISION = re.compile("[0-9]{1,18}")
_NAME = re.compile(r"[^\W\d_][\w.-]{0,99}")
_TIMES = {"now", "today", "yesterday", "tomorrow"}


class Snapshot(NamedTuple):
    """A revision of a base that has a name, and that gc keeps."""

    base: str
    name: str
    revision: int
    at: datetime  # it shows the base as of this time
    created: datetime
    author: str
    agents: list[str]  # whose links are pinned to it


class When(TypedDict, total=False):
    """A moment as the store is asked for it. With no key, it is the present."""

    snapshot: str
    run: str  # as that run saw the base when it started
    time: str
    revision: int


class Moment(NamedTuple):
    """A moment as the store has found it."""

    revision: int
    at: datetime


def is_name(text: str) -> bool:
    """Whether a text may name a snapshot. None that may can be taken for anything else."""
    return bool(_NAME.fullmatch(text)) and not _RUN.fullmatch(text) and text.lower() not in _TIMES


def check_name(name: str) -> str:
    if not is_name(name):
        raise Invalid(
            f"{name[:100]!r} cannot name a snapshot; start with a letter, use up to 100 letters, "
            'digits, ".", "_" and "-", and choose nothing that looks like a time or a run\'s id.'
        )
    return name


def when(at: At) -> When:
    """What a caller means by `at`. A time with no zone is local."""
    if isinstance(at, int):
        return {"revision": at}
    if isinstance(at, str):
        if _RUN.fullmatch(at):
            return {"run": at.lower()}
        if _REVISION.fullmatch(at):
            return {"revision": int(at)}
        if is_name(at):
            return {"snapshot": at}
    try:
        time = datetime.fromisoformat(at) if isinstance(at, str) else at
        return {"time": time.astimezone().isoformat()}
    except (ValueError, OverflowError):
        raise Invalid(
            f"{str(at)[:100]!r} names no moment; give a snapshot, a run, a revision, or a time "
            'such as "2026-03-01 14:30" or 2026-03-01T13:30:00Z.'
        ) from None
