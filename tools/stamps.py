"""Keeps an installation in a folder until what it was made from changes."""

import shutil
from collections.abc import Callable
from pathlib import Path


def install_once(folder: Path, made_from: object, install: Callable[[], None]) -> None:
    """The stamp names the folder too, as an environment does not survive a move."""
    stamp, wanted = folder / "stamp", f"{folder} {made_from}"
    if not stamp.exists() or stamp.read_text() != wanted:
        shutil.rmtree(folder, ignore_errors=True)
        install()
        stamp.write_text(wanted)
