"""Saves, appends, deletions and their undo, moves and imports."""

import contextlib
import json
import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tools.bench import baseline, corpus
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare, megabytes

_STORE_SIZE = """select sum(pg_total_relation_size(oid))::bigint from pg_class
                 where relnamespace = 'kbfs'::regnamespace and relkind = 'r'"""


def write_file(path: Path, data: bytes, flag: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | flag, 0o644)
    os.write(descriptor, data)
    os.close(descriptor)


def in_turns(rounds: int) -> Iterator[dict[str, bytes]]:
    """New texts for 100 documents, ten at a time. The contestants take turns at each ten, so that a
    noisy host slows them all alike."""
    for first in range(100, 100 * (rounds + 1), 10):
        yield {corpus.path(n % 100): corpus.text(n) for n in range(first, first + 10)}


def documents_in(rig: Rig, base: str) -> int:
    listed = json.loads(rig.kbfs("base", "list", "--json"))
    return next(int(each["documents"]) for each in listed if each["name"] == base)


def save(rig: Rig) -> Iterator[Row]:
    tree, times = rig.tree(100), defaultdict[str, list[float]](list)
    base, indexed = rig.base(tree, "saved"), rig.base(tree, "saved-indexed")
    rig.kbfs("index", indexed)
    with (
        baseline.holding(rig.url, tree) as plain,
        rig.folder_of(base) as folder,
        rig.folder_of(indexed) as indexed_folder,
    ):
        for texts in in_turns(4 * rig.repeats):
            times["bare"] += [timed(plain.save, path, text) for path, text in texts.items()]
            for name, at in (("plain", folder), ("indexed", indexed_folder)):
                files = {at / path: text for path, text in texts.items()}
                times[name] += [timed(write_file, *each, os.O_TRUNC) for each in files.items()]
    last = corpus.path(99)
    agree("a save", rig.kbfs("cat", f"{base}/{last}").encode(), texts[last])
    yield compare("Save 4 KB, durably", times["plain"], {"a bare commit": times["bare"]}, 3)
    work = "The same in a base with an index"
    yield compare(work, times["indexed"], {"with none": times["plain"]}, 1.1)


def append(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(10_000)
    lines = [corpus.text(number)[:99] + b"\n" for number in range(count)]
    # A store of its own has no free space in which growth could hide.
    with rig.scratch() as folder:
        fresh = Rig(folder, 1, 1, rig.command)
        try:
            base = fresh.base(rig.tree(100))
            before = fresh.sql(_STORE_SIZE)
            with fresh.mount(base) as mounted:
                times = [timed(write_file, mounted.folder / "log", x, os.O_APPEND) for x in lines]
            agree("appends", fresh.kbfs("cat", f"{base}/log").encode(), b"".join(lines))
            grown = (fresh.sql(_STORE_SIZE) - before) / 1e6
        finally:
            fresh.server.stop()
    tenth = count // 10
    yield megabytes(f"{count:,} appends of 100 bytes: the store grows", grown, 20)
    first = {f"the first {tenth:,}": [sum(times[:tenth])]}
    yield compare(f"The last {tenth:,} of them", [sum(times[-tenth:])], first, 1.5)


def remove(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(20_000)
    tree, base, times = rig.tree(count), "removed", defaultdict(list)
    rig.drop(base)
    rig.warm(tree)
    times["import"].append(rig.load(base, tree))
    rig.kbfs("link", base, base)
    rig.settle()
    with rig.mount(base) as mounted:
        start = time.perf_counter()
        rig.sh("rm -r docs", mounted.folder)
    times["kbfs"].append(time.perf_counter() - start)
    agree("what is left", documents_in(rig, base), 1)
    (run,) = json.loads(rig.kbfs("runs", "--last=1", "--json"))
    rig.settle()
    times["undo"].append(timed(rig.kbfs, "undo", run["id"]))
    agree("what is back", documents_in(rig, base), count + 1)
    with rig.scratch() as copy:
        subprocess.run(["cp", "-r", tree / "docs", copy], check=True)
        rig.settle()
        with rig.peer("bindfs", copy) as folder:
            times["bindfs"].append(rig.sh("rm -r docs", folder)[0])
    rig.drop(base)
    yield compare(
        f"`rm -r` of {count:,}, and unmount", times["kbfs"], {"bindfs": times["bindfs"]}, 2
    )
    yield compare("`undo` of that run", times["undo"], {"their `import`": times["import"]}, 1)


def move(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(200_000)
    bases, times = [(n, rig.base(rig.tree(n))) for n in (10, count)], defaultdict(list)
    for _ in range(rig.repeats):
        for size, base in bases:
            for old, new in (("docs", "moved"), ("moved", "docs")):
                with rig.mount(base) as mounted:
                    start = time.perf_counter()
                    rig.sh(f"mv {old} {new}", mounted.folder)
                times[size].append(time.perf_counter() - start)
    work = f"`mv` of a folder of {count:,}, and unmount"
    yield compare(work, times[count], {"a folder of 10": times[10]}, 1.5)


def load(rig: Rig) -> Iterator[Row]:
    """It leaves the base and the plain table, which later works share."""
    count = rig.scaled(200_000)
    tree, times = rig.tree(count), {}
    for name, table, column in (
        ("COPY", f"plain_{tree.name}", "bytea"),
        ("COPY with lz4", "plain_lz4", "bytea compression lz4"),
    ):
        with contextlib.closing(baseline.Baseline(rig.url, table)) as plain:
            plain.drop()
            rig.settle()
            rig.warm(tree)
            times[name] = [timed(plain.load, tree, column)]
    rig.sql("drop table plain_lz4")
    rig.drop(tree.name)
    rig.settle()
    seconds = rig.load(tree.name, tree)
    rig.link(tree.name)
    rig.settle()
    agree("what was imported", documents_in(rig, tree.name), count + 1)
    yield compare(f"`import` of {count:,}", [seconds], times, 2)


def first(rig: Rig) -> Iterator[Row]:
    """An import into empty tables, against the next one."""
    count, times = rig.scaled(10_000), defaultdict(list)
    rig.warm(tree := rig.tree(count))
    with rig.scratch() as folder, rig.beside(folder, rig.command) as fresh:
        fresh.kbfs("base", "list")
        times["first"].append(fresh.load("first", tree))
        fresh.settle()
        times["later"].append(fresh.load("later", tree))
    work = f"A store's first `import`, of {count:,}"
    yield compare(work, times["first"], {"a later one": times["later"]}, 1.3)


def rules(rig: Rig) -> Iterator[Row]:
    count, times = rig.scaled(20_000), defaultdict(list)
    strict = ["--block-secrets", *(f"--deny=Client{n} Holdings" for n in range(20))]
    for flags in (strict, ["--no-block-secrets"]):
        rig.drop("ruled")
        rig.kbfs("base", "create", "ruled")
        rig.kbfs("base", "set", "ruled", *flags)
        times[flags is strict].append(rig.load("ruled", rig.tree(count)))
    rig.drop("ruled")
    work = f"`import` of {count:,}, with 20 denied terms and secrets blocked"
    yield compare(work, times[True], {"no rules": times[False]}, None)
