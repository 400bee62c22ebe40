"""Whether the command's time is linear in its input."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tools.memory.quality import PROJECT, load

HEADER = "| Input | Time | A tenth of it | Ratio |\n|---|---|---|---|"
_FILLERS = {
    "words": "the basket and ",
    "digits": "1234567890",
    "phone numbers": "+1 202 555 {:04} ",
    "one word": "a",
    "brackets and paths": "[a](/b <!-- **c@ %41 ",
}


def rows(root: Path) -> Iterator[str]:
    """Each time is that of the whole command, with its start-up."""
    yield f"| One line | {_seconds(root, '- Fixed the basket.'):.2f} s | | |"
    yield _row("100,000 lines", root, _lines(100_000), _lines(10_000))
    for name, filler in _FILLERS.items():
        body = "".join(filler.format(n % 10_000) for n in range(10**6 // len(filler) + 1))
        large, small = (f"- Fixed the basket {body[:size]}" for size in (10**6, 10**5))
        yield _row(f"A 1 MB line of {name}", root, large, small)


def _lines(count: int) -> str:
    """The tuning lines over and over, numbered so that none repeats."""
    texts = itertools.cycle(line["text"] for each in load("tuning") for line in each["lines"])
    return "".join(
        (f"## Basket {n}\n" if n % 10 == 0 else "") + f"- {next(texts)} ({n})\n"
        for n in range(count)
    )


def _row(name: str, root: Path, large: str, small: str) -> str:
    long, short = _seconds(root, large), _seconds(root, small)
    return f"| {name} | {long:.2f} s | {short:.2f} s | {long / short:.1f} |"


def _seconds(root: Path, notes: str) -> float:
    command = [sys.executable, "-m", "kbfs", "distill", "-", "--dry-run", f"--repo={root}"]
    command += [f"--target={root / 'AGENTS.md'}", *(f"--deny={term}" for term in PROJECT["deny"])]
    start = time.perf_counter()
    subprocess.run(command, input=notes.encode(), capture_output=True, check=True)
    return time.perf_counter() - start
