"""The terms on which an agent has a base."""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

# The folders that an agent may write in: the path of each, by its id.
Scopes = Mapping[str, str]


class Access(NamedTuple):
    """A link as its agent is told of it."""

    folder: str
    read_only: bool
    review: bool
    write: tuple[str, ...] | None  # the paths of its scopes, or None for the whole base


def paths_of(scopes: Scopes | None) -> tuple[str, ...] | None:
    return None if scopes is None else tuple(sorted(scopes.values()))


def is_in_scope(scopes: Container[str] | None, lineage: Iterable[str]) -> bool:
    """Whether a folder may be written in. `lineage` is its id, and those of the folders above."""
    return scopes is None or any(each in scopes for each in lineage)
