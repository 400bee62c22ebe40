"""Events, which tell what has happened in the store, and the webhooks that get them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args

from kbfs.model.errors import Invalid

EventType = Literal[
    "conflict.opened",
    "conflict.changed",
    "conflict.decided",
    "hold.opened",
    "hold.decided",
    "proposal.opened",
    "proposal.decided",
    "run.ended",
    "run.resumed",
    "base.created",
    "base.changed",
    "base.configured",
    "base.redacted",
    "base.split",
    "base.deleted",
    "snapshot.created",
    "snapshot.deleted",
    "link.created",
    "link.changed",
    "link.removed",
    "member.added",
    "member.changed",
    "member.removed",
    "token.created",
    "token.revoked",
    "credential.created",
    "credential.revoked",
    "webhook.added",
    "webhook.removed",
]
TYPES: tuple[str, ...] = get_args(EventType)


@dataclass(frozen=True)
class StoreEvent:
    """One thing that has happened. The fields that its type does not have are None."""

    id: str  # the same whenever this event is told
    cursor: str  # to pass as `after`, for the events that follow it
    type: EventType
    at: datetime
    author: str  # who did it
    base: str | None = None
    bases: list[str] | None = None  # of a run
    run: str | None = None
    agent: str | None = None  # whose conflict, hold, proposal, run, link, token or credential it is
    conflict: int | None = None
    hold: int | None = None
    proposal: int | None = None
    state: str | None = None  # of one of those three, or of the run, from then on
    path: str | None = None  # of the conflict, until that is purged or pruned
    revision: int | None = None
    changed: list[str] | None = None  # the names of the settings, or of the link's terms
    user: str | None = None  # the member, or the token's holder
    role: str | None = None
    token: str | None = None  # its id
    webhook: str | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"at": self.at.isoformat()}


@dataclass(frozen=True)
class SettingsChange:
    """What an event tells of a change to a base's settings, or to one of its links."""

    type: EventType
    author: str
    at: datetime
    agent: str | None  # whose link it is
    changed: list[str]  # the names of the settings, or of the link's terms


@dataclass(frozen=True)
class WebhookInfo:
    """A webhook, and how its deliveries stand."""

    id: str
    url: str
    base: str | None  # None for all, as with the types
    types: list[str] | None
    created: datetime
    delivered: datetime | None  # when its receiver last took an event
    seconds_behind: float  # the age of the first event that it has yet to get, or 0
    failures: int  # in a row
    error: str | None  # of the last of those
    next_attempt: datetime | None  # after a failure

    @property
    def is_late(self) -> bool:
        """Whether an event has waited for a minute. A server that runs takes one up in a second."""
        return self.seconds_behind > 60

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        return fields | {k: v.isoformat() for k, v in fields.items() if isinstance(v, datetime)}


@dataclass(frozen=True)
class NewWebhook:
    """A webhook that was just added. Its secret is not shown again."""

    id: str
    url: str
    secret: str = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def types_named(names: Iterable[str]) -> list[str]:
    """The types that these names stand for. A name such as "hold" stands for all of its kind."""
    found = set[str]()
    for name in names:
        if not (named := [each for each in TYPES if name in (each, each.partition(".")[0])]):
            raise Invalid(
                f"{name[:80]!r} is no type of event; give one of {', '.join(TYPES)}, or the word "
                "before a dot for all of that kind."
            )
        found.update(named)
    if not found:
        raise Invalid("types names no type; name one, or leave it out for all.")
    return [each for each in TYPES if each in found]
