"""A snapshot, and a turn on a link that is pinned to one, in a large base beside a small one."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator

import kbfs
from tools.bench import corpus
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare


def snapshot(rig: Rig) -> Iterator[Row]:
    small, large = counts = 100, rig.scaled(20_000, 200)
    bases = {count: rig.base(rig.tree(count), f"pinned{count}") for count in counts}
    times = defaultdict[tuple[str, int], list[float]](list)
    chance = random.Random(1)

    def turns(work: str) -> None:
        rig.settle()
        for _ in range(rig.repeats + 2):
            for count, base in bases.items():
                rig.clear_cache()
                start = time.perf_counter()
                with rig.mount(base) as mounted:
                    for number in chance.sample(range(count), 20):
                        path = mounted.folder / corpus.path(number)
                        agree("a document", path.read_bytes(), corpus.text(number))
                    agree(
                        "a folder",
                        len([*path.parent.iterdir()]),
                        min(100, count - number // 100 * 100),
                    )
                times[work, count].append(time.perf_counter() - start)

    with kbfs.connect(rig.url) as store:
        for number in range(10 * rig.repeats):
            for count, base in bases.items():
                times["A snapshot", count].append(timed(store.create_snapshot, base, f"s{number}"))
        for base in bases.values():
            store.link(base, base, at="s0")
        turns("A pinned turn")
        for base in bases.values():
            store.remove(f"{base}/docs", recursive=True)
        turns("A pinned turn, with every document deleted since,")
    for base in bases.values():
        rig.drop(base)
    for work in dict.fromkeys(work for work, _ in times):
        peer = {f"at {small}": times[work, small]}
        yield compare(f"{work} at {large:,}", times[work, large], peer, 1.2)
