"""Reads notes from files, folders and stdin."""

import sys
from collections.abc import Iterable
from pathlib import Path

from kbfs.distill import encoding, notes
from kbfs.distill.dates import split_date
from kbfs.distill.notes import WorkSession
from kbfs.model.errors import KbfsError

STDIN = Path("-")
_SUFFIXES = (".md", ".markdown", ".txt", ".jsonl", ".ndjson")


def files_of(sources: Iterable[Path], target: Path | None) -> list[Path]:
    """A folder stands for the notes in it, at any depth, other than the target."""
    found = []
    written = target.resolve() if target else None
    for source in sources:
        if source != STDIN and source.is_dir():
            inside = [
                path
                for path in sorted(source.rglob("*"))
                if path.suffix.lower() in _SUFFIXES
                and not any(name.startswith(".") for name in path.relative_to(source).parts)
                and path.is_file()
                and path.resolve() != written
            ]
            if not inside:
                raise KbfsError(f"{source} has no .md, .txt or .jsonl file; name your notes.")
            found += inside
        elif source != STDIN and not source.exists():
            raise KbfsError(
                f"There is no {source}; name a file or folder of notes, or - for stdin."
            )
        elif source.resolve() == written:
            raise KbfsError(f"{source} is both a source and the target; name another target.")
        else:
            found.append(source)
    return list(dict.fromkeys(found))


def text_of(path: Path) -> str:
    if path == STDIN:
        return encoding.decode(sys.stdin.buffer.read() if sys.stdin else b"", "stdin")
    return encoding.decode(path.read_bytes(), str(path))


def sessions_in(text: str, path: Path) -> list[WorkSession]:
    return notes.read(text, "stdin" if path == STDIN else str(path), split_date(path.stem)[0])
