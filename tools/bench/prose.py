"""Trees of 4 KB documents of real prose, the same on every run.

Each has a few passages from the manuals of Linux and of Python, as Debian packs them. Those hold
about 40 MB, so a passage comes again in a large tree, among other neighbours.
"""

import functools
import random
import re
from pathlib import Path

from tools.bench import corpus

NEEDLE = "the quokka_7 protocol"
NEEDLES = 20  # documents have it, in a tree of any size
LINUX, PYTHON = "linux-doc*/html/_sources", "python3/html/_sources"
_PASSAGE = 1400  # bytes


def manual(pattern: str) -> Path:
    """The folder that has a manual's sources."""
    if not (folder := min(Path("/usr/share/doc").glob(pattern), default=None)):
        raise FileNotFoundError("The prose is missing; run `tools/setup.sh --bench`.")
    return folder


@functools.cache
def _passages() -> list[bytes]:
    passages = []
    for folder in map(manual, (LINUX, PYTHON)):
        for file in sorted(folder.rglob("*.txt")):
            passage = b""
            for line in file.read_bytes().splitlines(keepends=True):
                passage += line
                if len(passage) >= _PASSAGE:
                    passages.append(passage)
                    passage = b""
    return passages


def text(number: int, count: int) -> bytes:
    is_planted = number % (count // NEEDLES) == 1
    title = f"# Note {number}\n{NEEDLE if is_planted else 'plain'}\n".encode()
    body = title + b"".join(random.Random(number).sample(_passages(), 3))
    return body[: corpus.SIZE - 1].decode(errors="ignore").encode() + b"\n"


def queries(count: int) -> list[str]:
    """Runs of three to eight words from the sentences of the prose, however common those are."""
    rng, found = random.Random(0), list[str]()
    while len(found) < count:
        length = 3 + len(found) % 6
        words = re.search(rb"(?: [A-Za-z]+){%d}(?=[ ,.])" % length, rng.choice(_passages()))
        found += [words[0].decode().strip()] if words else []
    return found
