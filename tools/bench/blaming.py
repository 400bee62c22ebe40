"""Who wrote each line of a document with a long history, beside `git blame`."""

import json
import random
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import kbfs
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare

_LINES = 1000


def blame(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(1000)
    for name, edit in {"three edits": _three_edits, "an append": _append}.items():
        rig.drop("blamed")
        with rig.scratch() as folder, kbfs.connect(rig.url) as store:
            store.create_base("blamed")
            texts = [*_texts(count, edit)]
            for text in texts:
                store.write("blamed/doc.md", text, force=True)
            _commit(folder, texts)
            rig.settle()
            times = defaultdict(list)
            for _ in range(rig.repeats + 2):
                times["git"].append(timed(_git, folder, "blame", "doc.md"))
                times["api"].append(timed(store.blame, "blamed/doc.md"))
                times["command"].append(timed(rig.kbfs, "blame", "blamed/doc.md"))
            theirs = _git(folder, "blame", "--line-porcelain", "doc.md").splitlines()
            agree(
                "each line's version",
                [int(row.split()[1]) for row in theirs if row.startswith(b"summary ")],
                [e["version"] for e in json.loads(rig.kbfs("blame", "blamed/doc.md", "--json"))],
            )
        peer = {"`git blame`": times["git"]}
        yield compare(f"`blame` of {count:,} versions, each {name}", times["command"], peer, 2)
        yield compare("The same through the API", times["api"], peer, 2)
    rig.drop("blamed")


_Edit = Callable[[list[str], random.Random], None]


def _line(chance: random.Random) -> str:
    return " ".join(f"{chance.getrandbits(24):x}" for _ in range(8)) + "\n"


def _three_edits(lines: list[str], chance: random.Random) -> None:
    for _ in range(3):
        at = chance.randrange(len(lines))
        lines[at : at + chance.randrange(3)] = [_line(chance)]


def _append(lines: list[str], chance: random.Random) -> None:
    lines.append(_line(chance))


def _texts(count: int, edit: _Edit) -> Iterator[bytes]:
    chance = random.Random(1)
    lines = [_line(chance) for _ in range(_LINES)]
    for _ in range(count):
        yield "".join(lines).encode()
        edit(lines, chance)


def _commit(folder: Path, texts: list[bytes]) -> None:
    """Makes a packed repository, as a clone is. Each commit's subject is its version."""
    commit = b"commit refs/heads/main\ncommitter n <n@n> 1 +0000\ndata <<END\n%d\nEND\n"
    commit += b"M 100644 inline doc.md\ndata %d\n%s\n"
    _git(folder, "init", "--initial-branch=main")
    stream = b"".join(commit % (n, len(text), text) for n, text in enumerate(texts, 1))
    _git(folder, "fast-import", given=stream)
    _git(folder, "reset", "--hard")
    _git(folder, "repack", "-adf")


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    command = ["git", "-C", str(folder), *arguments]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout
