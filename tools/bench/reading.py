"""Turns, listings and searches."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tools.bench import baseline, corpus, prose
from tools.bench.rig import Mounted, Rig, processor_seconds, timed
from tools.bench.table import Row, agree, compare, duration, megabytes

GREP = f"grep -rnF {corpus.NEEDLE} docs"
RG = f"rg -n '{prose.NEEDLE}' docs"
_TRUSTED = 1.1  # seconds, after which the kernel trusts no name of any of these filesystems


def work(folder: Path, count: int, rng: random.Random) -> None:
    """Reads 20 documents and edits 5, below the line that searches look for."""
    for index, number in enumerate(rng.sample(range(count), 20)):
        file = folder / corpus.path(number)
        text = file.read_bytes()
        agree("a document", text[:4000], corpus.text(number)[:4000])
        if index < 5:
            file.write_bytes(text[:4000] + b"%095d\n" % time.time_ns())


def _turns(rig: Rig, *counts: int) -> tuple[dict[int, list[float]], float]:
    """The seconds of some turns at each size, and the most memory that one took."""
    bases = [(count, rig.base(rig.tree(count))) for count in counts]
    rng, times, memory = random.Random(), defaultdict(list), []
    for _ in range(2 * rig.repeats + 1):
        for count, base in bases:
            rig.clear_cache()
            start = time.perf_counter()
            with rig.mount(base) as mounted:
                work(mounted.folder, count, rng)
                memory.append(mounted.memory())
            times[count].append(time.perf_counter() - start)
    return times, max(memory)


def turn(rig: Rig) -> Iterator[Row]:
    small, large = 100, rig.scaled(200_000)
    times, memory = _turns(rig, small, large)
    with baseline.holding(rig.url, rig.tree(large)) as plain, rig.scratch() as folder:
        rig.settle()
        start = time.perf_counter()
        manifest = plain.copy_out(folder)
        time.sleep(0.01)  # or an edit could share its file's time with the copy
        work(folder, large, random.Random())
        agree("edits", plain.sync(folder, manifest), 5)
        copied = time.perf_counter() - start
    yield compare(f"A turn at {large:,}", times[large], {f"at {small}": times[small]}, 1.2)
    yield compare(f"A turn at {large:,}", times[large], {"copy-and-sync": [copied]}, 0.1)
    yield megabytes("Memory: such a turn", memory, 120)


def million(rig: Rig) -> Iterator[Row]:
    """It has a store of its own, so that later works need not vacuum so large a one."""
    count = rig.scaled(1_000_000)
    with rig.beside(rig.folder / "million", rig.command) as own:
        times, memory = _turns(own, 100, count)
    yield compare(f"A turn at {count:,}", times[count], {"at 100": times[100]}, 1.2)
    yield megabytes("Memory: such a turn", memory, 120)


def find(rig: Rig) -> Iterator[Row]:
    """Linear growth: the time for each document, against that of a smaller base."""
    for what, few, many, flat in (
        ("at", rig.scaled(10_000), rig.scaled(200_000), False),
        ("in one folder of", rig.scaled(10_000), rig.scaled(100_000), True),
    ):
        each = {}
        for count in (few, many):
            tree = rig.tree(count, count if flat else 100)
            base, times = rig.base(tree), []
            disk, expected = min(rig.sh("find . -type f", tree) for _ in range(2))
            for _ in range(rig.repeats if count == few else 1):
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


def _twice(rig: Rig, script: str, folder: Path, expected: list[bytes]) -> tuple[float, float]:
    """The seconds of a first scan and of a second."""
    cold, lines = rig.sh(script, folder)
    time.sleep(_TRUSTED)
    warm, again = rig.sh(script, folder)
    agree(f"{script} in {folder}", lines, again, expected)
    return cold, warm


def grep(rig: Rig) -> Iterator[Row]:
    base = rig.base(tree := rig.tree(count := rig.scaled(10_000)))
    expected = rig.sh(GREP, tree)[1]
    cold: dict[str, list[float]] = defaultdict(list)
    warm: dict[str, list[float]] = defaultdict(list)

    def measure(name: str, folder: Path) -> None:
        first, second = _twice(rig, GREP, folder, expected)
        cold[name].append(first)
        warm[name].append(second)

    measure("disk", tree)
    with rig.peer("rclone", tree) as folder:
        measure("rclone", folder)
    for _ in range(rig.repeats):
        with rig.peer("bindfs", tree) as folder:
            measure("bindfs", folder)
        rig.clear_cache()
        with rig.mount(base) as mounted:
            measure("kbfs", mounted.folder)
    for name in ("next", "read-only"):
        with rig.mount(base, read_only=name == "read-only") as mounted:
            measure(name, mounted.folder)
    for work, times, ours, peers in (
        (f"`grep -r` over {count:,}, cold", cold, "kbfs", ("bindfs", "rclone", "disk")),
        ("The same in the next run", cold, "next", ("bindfs",)),
        ("The same, again in one run", warm, "kbfs", ("bindfs", "rclone", "disk")),
        ("The same, again, all links read-only", warm, "read-only", ("disk",)),
    ):
        yield compare(work, times[ours], {name: times[name] for name in peers}, None)


def ripgrep(rig: Rig) -> Iterator[Row]:
    """ripgrep itself through a mount, and what each document costs it in a larger base."""
    few, many = counts = rig.scaled(10_000), rig.scaled(100_000, 200)
    trees = {count: rig.prose(count) for count in counts}
    bases = {count: rig.base(tree) for count, tree in trees.items()}
    expected = {count: rig.sh(RG, tree)[1] for count, tree in trees.items()}
    cold, used, warm = defaultdict(list), defaultdict(list), dict[int, float]()
    quick, memory = [few] * rig.repeats, {}
    for count in (*quick, many, *quick, many, few):  # interleaved, as the machine's speed drifts
        rig.clear_cache()
        with rig.mount(bases[count]) as mounted:
            before = processor_seconds(mounted.pid) + rig.server_seconds()
            seconds, lines = rig.sh(RG, mounted.folder)
            used[count].append(processor_seconds(mounted.pid) + rig.server_seconds() - before)
            cold[count].append(seconds)
            agree("rg", lines, expected[count])
            if count not in warm:
                time.sleep(_TRUSTED)
                warm[count], lines = rig.sh(RG, mounted.folder)
                agree("rg again", lines, expected[count])
                memory[count] = mounted.memory()
    for work, times, target in (
        (f"Cold `rg` in a mount, for each of {many:,} documents", cold, 1.1),
        ("The same, in processor time of the daemon and Postgres", used, None),
    ):
        each = {count: [seconds / count for seconds in times[count]] for count in counts}
        yield compare(work, each[many], {f"of {few:,}": each[few]}, target)
    for count, tree in trees.items():
        rig.warm(tree)
        with rig.peer("bindfs", tree) as folder:
            first, second = _twice(rig, RG, folder, expected[count])
        work = f"`rg` over {count:,} in a mount"
        yield compare(f"{work}, cold", cold[count], {"bindfs": [first]}, None)
        yield compare(f"{work}, warm", [warm[count]], {"bindfs": [second]}, None)
    yield megabytes(f"Memory: after both scans of {many:,}", memory[many], 500)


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
    counts, times = (100, rig.scaled(200_000)), defaultdict(list)
    bases = [(count, rig.base(rig.tree(count))) for count in counts]
    for _ in range(2 * rig.repeats + 1):
        for count, base in bases:
            times[count].append(timed(rig.kbfs, "log", f"{base}/index.md"))
    work = f"`log` of a document at {counts[1]:,}"
    yield compare(work, times[counts[1]], {"at 100": times[100]}, 1.2)


def memory(rig: Rig) -> Iterator[Row]:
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
