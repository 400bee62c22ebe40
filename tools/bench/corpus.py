"""Trees of 4 KB documents: all different, the same on every run, and as compressible as prose."""

import functools
import itertools
import random
from collections.abc import Callable
from pathlib import Path

SIZE = 4096
NEEDLE = "quokka-7"  # in one document of a thousand


@functools.cache
def _lines() -> list[bytes]:
    rng = random.Random(0)
    letters = "eeeeetttaaaooiinnsshhrrddllcumwfgypbvk"
    words = ["".join(rng.choices(letters, k=rng.randint(2, 9))) for _ in range(20_000)]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return [
        f"{' '.join(rng.choices(words, cum_weights=zipf, k=12))}.\n".encode() for _ in range(50_021)
    ]


def text(number: int) -> bytes:
    lines = _lines()
    start = number * 7919 % (len(lines) - 120)
    title = f"# Note {number}\n{NEEDLE if number % 1000 == 7 else 'plain'}\n".encode()
    return (title + b"".join(lines[start : start + 120]))[: SIZE - 1] + b"\n"


def path(number: int, per_folder: int = 100) -> str:
    folder = number // per_folder
    return f"docs/{folder // 100:03}/{folder % 100:02}/note-{number:07}.md"


def generate(
    root: Path, count: int, per_folder: int = 100, text: Callable[[int], bytes] = text
) -> None:
    for number in range(count):
        file = root / path(number, per_folder)
        if number % per_folder == 0:
            file.parent.mkdir(parents=True)
        file.write_bytes(text(number))
    # With this, deleting docs/ does not empty the base.
    (root / "index.md").write_text("# Index\n")
