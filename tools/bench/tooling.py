"""Runs as tools: their start and end, an edit, and many on one document."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import kbfs
from tools.bench import baseline, corpus
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare, duration
from tools.bench.writing import in_turns

_RUNS, _EDITS = 8, 100


def tools(rig: Rig) -> Iterator[Row]:
    tree, large = rig.tree(100), rig.scaled(200_000)
    bases = {100: rig.base(tree, "tooled"), large: rig.base(rig.tree(large))}
    starts: dict[int, list[float]] = {size: [] for size in bases}
    bare, edits, base = [], [], bases[100]
    with baseline.holding(rig.url, tree) as plain, kbfs.connect(rig.url) as store:

        def whole_run(agent: str) -> None:
            with store.tools(agent):
                pass

        paths = [f"{base}/{corpus.path(n)}" for n in range(100)]
        with store.tools(base) as run:
            for path in paths:
                run.append(path, "<0>")
            for turn, texts in enumerate(in_turns(4 * rig.repeats)):
                old, new = f"<{turn // 10}>", f"<{turn // 10 + 1}>"
                bare += [timed(plain.save, path, text) for path, text in texts.items()]
                edits += [timed(run.edit, f"{base}/{path}", old, new) for path in texts]
                for size, agent in bases.items():
                    starts[size] += [timed(whole_run, agent) for _ in range(2)]
        agree("an edit", store.read(paths[0]).text.rpartition("<")[2], f"{4 * rig.repeats}>")
        for size, times in starts.items():
            yield compare(
                f"Start and end a tools run at {size:,}", times, {"a bare commit": bare}, 20
            )
        yield compare("`edit` in 4 KB, durably", edits, {"a bare commit": bare}, 4)
        yield _together(store, base)


def _together(store: kbfs.Store, base: str) -> Row:
    board, refused = f"{base}/board.md", list[int]()
    store.write(board, b"".join(b"%d:;\n" % n for n in range(_RUNS)))

    def edit(n: int) -> None:
        with store.tools(base) as run:
            for count in range(_EDITS):
                run.edit(board, f"{n}:{'.' * count};", f"{n}:{'.' * (count + 1)};")
        refused.append(run.report.refused)

    with ThreadPoolExecutor(_RUNS) as pool:
        seconds = timed(lambda: [*pool.map(edit, range(_RUNS))])
    kept = store.read(board).text.count(".")
    return Row(
        f"{_RUNS} tools runs make {_EDITS} edits each in one document",
        f"{kept} kept, {sum(refused)} refused, in {duration(seconds)}",
        target=f"{_RUNS * _EDITS}; 0",
        met=kept == _RUNS * _EDITS and not sum(refused),
    )
