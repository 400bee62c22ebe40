"""The daemon's log: one private file for each run. It has names, never text or passwords."""

import contextlib
import logging
import os
from pathlib import Path

_KEPT = 200


def start(folder: Path, run: str) -> Path | None:
    """Starts logging to the run's file, and returns its path. If that cannot be written, it returns
    None, and the run goes on without a log."""
    # Libraries add only their warnings: the HTTP client would add a line for each request.
    logging.getLogger("kbfs").setLevel(logging.INFO)
    path = folder / f"{run}.log"
    try:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        path.touch(0o600)
        handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    except OSError:
        return None
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(handler)
    with contextlib.suppress(OSError):  # another daemon may be pruning too
        for old in sorted(folder.glob("*.log"), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()
    return path
