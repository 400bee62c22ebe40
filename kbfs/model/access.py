"""Who may do what in a base: an agent's link, a person's role, and the rules that hold for all."""

from collections.abc import Container, Iterable, Mapping
from datetime import datetime
from typing import Literal, NamedTuple, get_args

# The folders that an agent may write in: the path of each, by its id.
Scopes = Mapping[str, str]


class Access(NamedTuple):
    """A link as its agent is told of it."""

    folder: str
    read_only: bool
    review: bool
    write: tuple[str, ...] | None  # the paths of its scopes, or None for the whole base
    continues: bool = False
    pinned_at: datetime | None = None


def paths_of(scopes: Scopes | None) -> tuple[str, ...] | None:
    return None if scopes is None else tuple(sorted(scopes.values()))


def is_in_scope(scopes: Container[str] | None, lineage: Iterable[str]) -> bool:
    """Whether a folder may be written in. `lineage` is its id, and those of the folders above."""
    return scopes is None or any(each in scopes for each in lineage)


# A viewer reads. An editor also changes documents. An owner also decides, undoes and configures.
Role = Literal["viewer", "editor", "owner"]
ROLES: tuple[Role, ...] = get_args(Role)


class Member(NamedTuple):
    """A person's role in a base."""

    user: str
    base: str
    role: Role


class Viewpoint(NamedTuple):
    """Limits what the store shows to the bases in which a person has at least this role."""

    user: str
    role: Role


def suffices(role: Role | None, needed: Role) -> bool:
    return role is not None and ROLES.index(role) >= ROLES.index(needed)


CONTEXT = 2048  # how far before new text a term or a secret may begin


class Rules(NamedTuple):
    """A base's denied terms, and whether it refuses secrets."""

    deny: tuple[str, ...]
    block_secrets: bool


class Breach(NamedTuple):
    """A place where a text breaks a rule."""

    rule: str  # in words. It names a term, but never quotes the text.
    line: int
