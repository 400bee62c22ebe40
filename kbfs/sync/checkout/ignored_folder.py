"""What is left out of a folder that git ignores whole, but that was named on purpose."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from kbfs.sync.checkout.git import Git, has_repository


def ignored_within(folder: Path) -> set[str]:
    """The paths in it that git's other rules name, such as `*.env`. Git does not look into an
    ignored folder, so it is asked about the same paths in a folder that is not there."""
    folder, name = folder.resolve(), uuid.uuid4().hex
    if not any(map(has_repository, folder.parents)):
        return set()
    given = [f"{name}/{path}" for path in ("", *_paths(folder))]
    for parent in folder.parents:
        ask = ("check-ignore", "--no-index", "-z", "--stdin")
        found = Git(parent).ask(*ask, given=given, may_find_none=True).fields
        if f"{name}/" not in found:
            return {path.removeprefix(f"{name}/").removesuffix("/") for path in found}
        if has_repository(parent):  # a rule such as `*` ignores any folder
            break
    return set()


def _paths(folder: Path) -> Iterator[str]:
    for at, folders, files in os.walk(folder):
        prefix = f"{os.path.relpath(at, folder)}/".removeprefix("./")
        yield from (f"{prefix}{name}/" for name in folders)
        yield from (prefix + name for name in files)
