"""A save under review, an approval, and a sync."""

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator

from tools.bench import corpus
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare
from tools.bench.writing import documents_in, write_file


def review(rig: Rig) -> Iterator[Row]:
    yield _save(rig)
    yield from _approve(rig)


def _save(rig: Rig) -> Row:
    plain, reviewed = (rig.base(rig.tree(100), name) for name in ("saved", "reviewed"))
    rig.kbfs("link", reviewed, reviewed, "--review")
    times = defaultdict(list)
    with rig.mount(plain) as one, rig.mount(reviewed) as other:
        for turn in range(1, 4 * rig.repeats):
            for name, mounted in (("plain", one), ("reviewed", other)):
                for n in range(100):
                    file, text = mounted.folder / corpus.path(n), corpus.text(100 * turn + n)
                    times[name].append(timed(write_file, file, text, os.O_TRUNC))
    agree("what is proposed", _last_proposal(rig)["changes"], 100)
    return compare("Save 4 KB under review", times["reviewed"], {"plain": times["plain"]}, 1.5)


def _approve(rig: Rig) -> Iterator[Row]:
    count, base = rig.scaled(5000), "approved"
    tree, times = rig.tree(count), defaultdict(list)
    rig.drop(base)
    rig.warm(tree)
    times["import"].append(rig.load(base, tree))
    rig.kbfs("link", base, base, "--review")
    with rig.mount(base) as mounted:
        for n in range(count):
            write_file(mounted.folder / corpus.path(n), corpus.text(count + n), os.O_TRUNC)
    number = str(_last_proposal(rig)["id"])
    rig.settle()
    times["approve"].append(timed(rig.kbfs, "proposals", "approve", number))
    agree("an edit", rig.kbfs("cat", f"{base}/{corpus.path(7)}").encode(), corpus.text(count + 7))
    rig.drop(base)
    peer = {"their `import`": times["import"]}
    yield compare(f"Approve {count:,} edits", times["approve"], peer, 1)


def _last_proposal(rig: Rig) -> dict[str, object]:
    return dict(json.loads(rig.kbfs("proposals", "--json"))[-1])


def sync(rig: Rig) -> Iterator[Row]:
    count, base, times = rig.scaled(20_000), "synced", defaultdict(list)
    with rig.scratch() as folder:
        subprocess.run(["cp", "-al", rig.tree(count), tree := folder / "tree"], check=True)
        for name, flags in (("import", ()), ("first", ("--sync",))):
            rig.drop(base)
            rig.warm(tree)
            times[name].append(rig.load(base, tree, *flags))
        for n in range(10):
            (tree / corpus.path(n)).unlink()  # it is a hard link into the shared tree
            (tree / corpus.path(n)).write_bytes(corpus.text(count + n))
        rig.settle()
        times["sync"].append(rig.load(base, tree, "--sync"))
        agree(
            "a sync",
            rig.kbfs("cat", f"{base}/{corpus.path(9)}").encode(),
            corpus.text(count + 9),
        )
        agree("what is synced", documents_in(rig, base), count + 1)
    rig.drop(base)
    peer = {"their `import`": times["import"]}
    yield compare(f"`import --sync` of {count:,}, with 10 changed", times["sync"], peer, 1)
    yield compare("The first sync of those", times["first"], peer, None)
