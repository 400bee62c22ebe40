"""Decides whether this kbfs can use a store, and whether it should upgrade it."""

from typing import NamedTuple

from kbfs.model.errors import KbfsError

RELEASE = "0.3.0"
# The number of this release's newest migration. It is also the number of this client.
FORMAT = 31


class Schema(NamedTuple):
    """What a store says of its tables and functions. The default is an empty database."""

    format: int = 0  # the number of its newest migration
    oldest_client: int = 0
    release: str = "0"  # of the kbfs that applied its functions
    digest: str = ""  # of their source


def needs_upgrade(stored: Schema, digest: str) -> bool:
    """Whether the store is behind this kbfs, whose functions have `digest`. A store that is ahead
    is left as it is, and is an error if it no longer serves this client."""
    if stored.oldest_client > FORMAT:
        raise KbfsError(
            f"The store has format {stored.format}, and no longer serves kbfs {RELEASE}; "
            "upgrade kbfs."
        )
    if stored.format != FORMAT:
        return stored.format < FORMAT
    return stored.digest != digest and _numbers(stored.release) <= _numbers(RELEASE)


def _numbers(release: str) -> list[int]:
    return [int(part) for part in release.split(".")]
