"""Turns, listings and searches."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tools.bench import baseline, corpus
from tools.bench.rig import Mounted, Rig, timed
from tools.bench.table import Row, agree, compare, duration, megabytes

REAL_TREE = Path("/usr/share/doc/python3/html")
GREP = f"grep -rnF {corpus.NEEDLE} docs"


def work(folder: Path, count: int, rng: random.Random) -> None:
    """Reads 20 documents and edits 5, below the line that searches look for."""
    for index, number in enumerate(rng.sample(range(count), 20)):
        file = folder / corpus.path(number)
        text = file.read_bytes()
        agree("a document", text[:4000], corpus.text(number)[:4000])
        if index < 5:
            file.write_bytes(text[:4000] + b"%095d\n" % time.time_ns())


def turn(rig: Rig) -> Iterator[Row]:
    small, large, huge = counts = 100, rig.scaled(200_000), rig.scaled(1_000_000)
    bases = [(count, rig.base(rig.tree(count))) for count in counts]
    rng, times, memory, copies = random.Random(), defaultdict(list), [], []
    for _ in range(2 * rig.repeats + 1):
        for count, base in bases:
            rig.clear_cache()
            start = time.perf_counter()
            with rig.mount(base) as mounted:
                work(mounted.folder, count, rng)
                memory.append(mounted.memory())
            times[count].append(time.perf_counter() - start)
    with baseline.holding(rig.url, rig.tree(large)) as plain:
        for _ in range(rig.repeats):
            with rig.scratch() as folder:
                rig.settle()
                start = time.perf_counter()
                manifest = plain.copy_out(folder)
                time.sleep(0.01)  # or an edit could share its file's time with the copy
                work(folder, large, rng)
                agree("edits", plain.sync(folder, manifest), 5)
                copies.append(time.perf_counter() - start)
    for count in (large, huge):
        yield compare(f"A turn at {count:,}", times[count], {f"at {small}": times[small]}, 1.2)
    yield compare(f"A turn at {large:,}", times[large], {"copy-and-sync": copies}, 0.1)
    yield megabytes("Memory: a turn, at any size", max(memory), 120)


def find(rig: Rig) -> Iterator[Row]:
    """Linear growth: the time for each document, against that of a smaller base."""
    for what, few, many, flat in (
        ("at", rig.scaled(200_000), rig.scaled(1_000_000), False),
        ("in one folder of", rig.scaled(10_000), rig.scaled(100_000), True),
    ):
        each = {}
        for count in (few, many):
            tree = rig.tree(count, count if flat else 100)
            base, times = rig.base(tree), []
            disk, expected = min(rig.sh("find . -type f", tree) for _ in range(2))
            for _ in range(rig.repeats):
                with rig.mount(base) as mounted:
                    seconds, lines = rig.sh("find . -type f", mounted.folder)
                    memory = mounted.memory()
                agree("find", lines, expected)
                times.append(seconds)
            each[count] = median(times) / count
        ratio = each[many] / each[few]
        peers = f"at {few:,}: {duration(each[few] * few)}; disk {duration(disk)}"
        work = f"`find` {what} {many:,}"
        yield Row(work, duration(median(times)), peers, f"{ratio:.2f} each", "≤ 1.25", ratio < 1.25)
        yield megabytes("Memory: after that", memory, None if flat else 400)


def _grep_twice(rig: Rig, tree: Path, script: str, what: str, gated: bool) -> Iterator[Row]:
    base = rig.base(tree)
    expected = rig.sh(script, tree)[1]
    cold: dict[str, list[float]] = defaultdict(list)
    warm: dict[str, list[float]] = defaultdict(list)

    def measure(name: str, folder: Path) -> None:
        for times in (cold, warm):
            seconds, lines = rig.sh(script, folder)
            agree(f"grep through {name}", lines, expected)
            times[name].append(seconds)
            time.sleep(1.1)  # until the kernel trusts no name, of any of these filesystems

    for _ in range(rig.repeats):
        rig.warm(tree)
        measure("disk", tree)
        for peer in ("bindfs", "rclone"):
            with rig.peer(peer, tree) as folder:
                measure(peer, folder)
        for name in ("kbfs", "read-only"):
            rig.clear_cache()
            with rig.mount(base, read_only=name == "read-only") as mounted:
                measure(name, mounted.folder)
        with rig.mount(base) as mounted:
            measure("next", mounted.folder)
    for work, times, ours, peers, target in (
        (f"`grep -r` over {what}, cold", cold, "kbfs", ("bindfs", "rclone", "disk"), 1.0),
        ("The same in the next run", cold, "next", ("bindfs",), None),
        ("The same, again in one run", warm, "kbfs", ("bindfs", "rclone", "disk"), 0.6),
        ("The same, again, all links read-only", warm, "read-only", ("disk",), None),
    ):
        beside = {name: times[name] for name in peers}
        yield compare(work, times[ours], beside, target if gated else None)


def grep(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(10_000)
    yield from _grep_twice(rig, rig.tree(count), GREP, f"{count:,}", gated=True)


def real(rig: Rig) -> Iterator[Row]:
    script = "grep -rnIF weakref.finalize ."
    yield from _grep_twice(rig, REAL_TREE.resolve(), script, "`python3-doc`", gated=False)


def cache(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(10_000)
    base = rig.base(rig.tree(count), "cached")

    def fetched(mounted: Mounted) -> int:
        rig.sh(GREP, mounted.folder)
        return int(json.loads(rig.kbfs("status", mounted.folder, "--json"))["fetched"])

    rig.clear_cache()
    counts = []
    for edit in (False, False, True):
        if edit:
            rig.sh(f"echo new | {rig.command} put {base}/{corpus.path(50)} --force", rig.folder)
        with rig.mount(base) as mounted:
            counts.append(fetched(mounted))
    work = "Documents fetched by `grep -r`: first run; next; after one edit"
    shown = "; ".join(f"{each:,}" for each in counts)
    yield Row(work, shown, target="all; 0; 1", met=counts == [count, 0, 1])


def log(rig: Rig) -> Iterator[Row]:
    counts, times = (100, rig.scaled(1_000_000)), defaultdict(list)
    bases = [(count, rig.base(rig.tree(count))) for count in counts]
    for _ in range(2 * rig.repeats + 1):
        for count, base in bases:
            times[count].append(timed(rig.kbfs, "log", f"{base}/index.md"))
    work = f"`log` of a document at {counts[1]:,}"
    yield compare(work, times[counts[1]], {"at 100": times[100]}, 1.2)


def memory(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(200_000)
    with rig.mount(rig.base(rig.tree(count))) as mounted:
        rig.sh(GREP, mounted.folder)
        once = mounted.memory()
        rig.sh(GREP, mounted.folder)
        yield megabytes(f"Memory: after `grep -r` over {count:,}", once, 500)
        yield megabytes("Memory: more when repeated", mounted.memory() - once, 10)
    size = rig.scaled(256 * 2**20)
    base = rig.base(rig.tree(100), "large")
    with rig.scratch() as folder:
        rig.sh(f"head -c {size} /dev/urandom > large", folder)
        grown = []
        for script in (f"cp {folder}/large large", f"cmp {folder}/large large"):
            rig.clear_cache()
            with rig.mount(base) as mounted:
                before = mounted.memory("VmRSS")
                rig.sh(script, mounted.folder)
                grown.append(mounted.memory() - before)
    rig.drop(base)
    yield megabytes(f"Memory: more to write or read {size / 2**20:.0f} MiB", max(grown), 64)
