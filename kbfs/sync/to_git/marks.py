"""The trailers by which a commit says how far the export has come.

Git keeps them, and not the store. So they hold in any clone and on any branch, and a commit that is
never merged has never happened.
"""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from kbfs.checks import KEY_ID, KEY_NUMBER

EXPORT = "Kbfs-Export: "


class Mark(NamedTuple):
    """Git has the base's changes up to a revision, but for some documents."""

    revision: int
    left: Mapping[str, int]  # by node, the revision up to which git has its changes


def trailers(mark: Mark, root: str, prefix: str) -> str:
    """A base is known by the id of its root. `prefix` is its folder in the repository."""
    rows = [f"Kbfs-Left: {node} {revision}" for node, revision in sorted(mark.left.items())]
    return "\n".join([*rows, f"{EXPORT}{root} {mark.revision} {json.dumps(prefix)}"])


def mark_in(message: str, root: str, prefix: str) -> Mark | None:
    """A message's last mark. A squash has several, and may have indented them."""
    left = rf"Kbfs-Left: {KEY_ID} {KEY_NUMBER}"
    own = re.compile(rf"{EXPORT}{root} {KEY_NUMBER} {re.escape(json.dumps(prefix))}")
    found, pending = [], dict[str, int]()
    for row in map(str.strip, message.split("\n")):
        if match := re.fullmatch(left, row):
            pending[match[1]] = int(match[2])
            continue
        if match := own.fullmatch(row):
            found.append(Mark(int(match[1]), pending))
        pending = {}
    return max(found, key=lambda mark: mark.revision, default=None)
