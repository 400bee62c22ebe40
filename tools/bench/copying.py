"""`--copy`: the first copy, the refresh, and how soon a write is stored."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tools.bench import baseline, corpus, reading
from tools.bench.rig import Rig, timed, wait_for
from tools.bench.table import Row, agree, compare, duration, megabytes


def _stat_walk(folder: Path) -> None:
    for entry in baseline.walk(str(folder)):
        entry.stat()


def copy(rig: Rig) -> Iterator[Row]:
    count, rng, times = rig.scaled(200_000), random.Random(), defaultdict(list)
    base, memory = rig.base(rig.tree(count)), {}

    def turn(at: Path, name: str) -> None:
        start = time.perf_counter()
        with rig.run(at, base, "--copy") as run:
            reading.work(run.folder, count, rng)
            memory[name] = run.memory()
        times[name].append(time.perf_counter() - start)

    with baseline.holding(rig.url, rig.tree(count)) as plain, rig.scratch() as out:
        rig.settle()
        times["plain"].append(timed(lambda: plain.sync(out, plain.copy_out(out))))
    with rig.scratch() as at:
        rig.settle()
        turn(at, "first")
        rig.settle()
        for _ in range(rig.repeats):
            times["walk"].append(timed(_stat_walk, at / base))
            times["find"].append(rig.sh("find . -size +1G", at / base)[0])
            start = time.perf_counter()
            with rig.run(at, base, "--copy"):
                times["refresh"].append(time.perf_counter() - start)
                agree(
                    "fetches",
                    1 + json.loads(rig.kbfs("status", at, "--json"))["fetched"],
                    1,
                )
        turn(at, "later")
    work = f"A first turn in a copy of {count:,}"
    yield compare(work, times["first"], {"copy-and-sync": times["plain"]}, 1.5)
    walks = {"`stat` walk": times["walk"], "the same by `find`": times["find"]}
    yield compare("`mount --copy` again, with nothing changed", times["refresh"], walks, 1.5)
    yield compare("A later turn in that copy", times["later"], {"`stat` walk": times["walk"]}, None)
    yield megabytes("Memory: that first turn", memory["first"], None)
    yield megabytes("Memory: a later one", memory["later"], None)
    yield from _small(rig, rng)


def _small(rig: Rig, rng: random.Random) -> Iterator[Row]:
    base, turns, waits = rig.base(rig.tree(100)), defaultdict(list), []
    for _ in range(rig.repeats):
        for options in ((), ("--copy",)):
            with rig.scratch() as at:
                start = time.perf_counter()
                with rig.run(at, base, *options) as run:
                    reading.work(run.folder, 100, rng)
                turns[options].append(time.perf_counter() - start)
    yield compare("A first turn in a copy of 100", turns[("--copy",)], {"mount": turns[()]}, None)

    def revision() -> int:
        return int(rig.sql("select sum(revision) from kbfs.bases"))

    with rig.scratch() as at, rig.run(at, base, "--copy") as run:
        for number in range(10 * rig.repeats):
            before = revision()
            with (run.folder / corpus.path(number)).open("a") as file:
                file.write("more\n")
            waits.append(timed(wait_for, lambda before=before: revision() > before))
    longest = max(waits)
    work = f"From `close` in a copy to the store, worst of {len(waits)}"
    yield Row(work, duration(longest), target="< 1 s", met=longest < 1)
