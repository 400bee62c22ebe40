"""Finding text in real prose, beside ripgrep on a warm disk."""

import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median, quantiles

import kbfs
from tools.bench import prose
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare, duration

_INDEX_SIZE = """select sum(pg_total_relation_size(oid))::bigint from pg_class where relkind = 'r'
                 and relnamespace = 'kbfs'::regnamespace and relname like 'index%'"""


def _rg(pattern: str) -> str:
    return f"rg -n {shlex.quote(pattern)} docs"


def indexed(rig: Rig, count: int) -> tuple[str, Path]:
    base = rig.base(tree := rig.prose(count))
    with kbfs.connect(rig.url) as store:
        if store.build_index(base):
            rig.settle()
    return base, tree


def _on_disk(rig: Rig, tree: Path) -> list[float]:
    rig.warm(tree)
    return [rig.sh(_rg(prose.NEEDLE), tree)[0] for _ in range(2 * rig.repeats + 1)]


def _often(rig: Rig, work: Callable[[], object]) -> list[float]:
    work()
    return [timed(work) for _ in range(10 * rig.repeats)]


def index(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(200_000)
    base = (tree := rig.prose(count)).name
    rig.drop(base)
    # Or the new index would hide in the space of an earlier one.
    rig.sql("vacuum full kbfs.index_postings, kbfs.index_words, kbfs.index_entries")
    rig.settle()
    rig.warm(tree)
    imported = rig.load(base, tree)
    rig.link(base)
    rig.settle()
    before = rig.sql(_INDEX_SIZE)
    seconds = timed(rig.kbfs, "index", base)
    rig.settle()
    size = rig.sql(_INDEX_SIZE) - before
    text = rig.sql(f"select size from kbfs.bases where name = '{base}'")
    yield compare(f"`kbfs index` of {count:,}", [seconds], {"their import": [imported]}, 4)
    shown = f"{size / 1e6:,.0f} MB", f"the text {text / 1e6:,.0f} MB", f"{size / text:.2f}"
    yield Row("The size of that index", *shown, "≤ 1.5", size <= 1.5 * text)


def search(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(200_000)
    base, tree = indexed(rig, count)
    rg, expected = {"`rg`": _on_disk(rig, tree)}, rig.sh(_rg(prose.NEEDLE), tree)[1]
    commands = []
    for _ in range(2 * rig.repeats + 1):
        seconds, lines = rig.sh(f"{rig.command} grep '{prose.NEEDLE}' {base}", rig.folder)
        agree("kbfs grep", lines, expected)
        commands.append(seconds)
    yield compare(f"`kbfs grep`, a rare literal in {count:,}", commands, rg, 0.4)
    with kbfs.connect(rig.url) as store, store.tools(base) as run:
        agree("the API", len(store.grep(base, prose.NEEDLE)), len(expected))
        agree("the tool", len(run.grep(prose.NEEDLE).splitlines()), len(expected))
        calls = _often(rig, lambda: store.grep(base, prose.NEEDLE))
        yield compare("The same through the API", calls, rg, 0.05)
        yield compare("The same as a tool", _often(rig, lambda: run.grep(prose.NEEDLE)), rg, 0.05)
        times = []
        for query in prose.queries(40 * rig.repeats):
            start = time.perf_counter()
            hits = store.rank(base, query)
            times.append(time.perf_counter() - start)
            agree(query, bool(hits) or count < 200_000)
    work = f"A ranked search in {count:,}, p95 (the median is {duration(median(times))})"
    yield compare(work, [quantiles(times, n=20)[-1]], rg, 0.05)
