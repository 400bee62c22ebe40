"""Grep for a common word, and for a pattern with no literal text, beside ripgrep on a warm disk."""

import shlex
import sys
from collections.abc import Iterator

import kbfs
from tools.bench.rig import Rig, timed
from tools.bench.searching import indexed
from tools.bench.table import Row, agree, compare, megabytes

_PATTERNS = {
    "a common word": "device",
    "a pattern with no literal": "[0-9]{12}[a-f]",
    "a pattern that no index can help": "^.{200}",
}
_A_PAGE = """import kbfs, sys
with kbfs.tools(sys.argv[1]) as run:
    run.grep(sys.argv[2])"""
# A child counts its parent's memory as its own, so a small Python starts the command.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def common(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(200_000, least=1000)
    base, tree = indexed(rig, count)
    rig.warm(tree)
    for name, pattern in _PATTERNS.items():
        on_disk, whole, quoted = [], [], shlex.quote(pattern)
        for _ in range(rig.repeats):
            seconds, expected = rig.sh(f"rg -l {quoted} docs", tree)
            on_disk.append(seconds)
            script = f"{rig.command} grep -l {quoted} {base} --timeout 600"
            seconds, lines = rig.sh(script, rig.folder)
            agree(pattern, lines, expected)
            whole.append(seconds)
        pages, rg = _first_pages(rig, base, pattern, expected), {"`rg`": on_disk}
        yield compare(f"The `grep` tool's first page, {name} in {count:,}", pages, rg, 0.1)
        yield compare(f"`kbfs grep -l`, all its {len(expected):,} documents", whole, rg, 2)
    peak = _peak(rig, sys.executable, "-c", _A_PAGE, base, ".")
    yield megabytes(f"Memory: the tool's first page of every line in {count:,}", peak, 100)
    peak = _peak(rig, rig.command, "grep", _PATTERNS["a common word"], base)
    yield megabytes("Memory: `kbfs grep`, all lines with the common word", peak, 200)


def _first_pages(rig: Rig, base: str, pattern: str, expected: list[bytes]) -> list[float]:
    with kbfs.connect(rig.url) as store, store.tools(base) as run:
        rows = [row for row in run.grep(pattern).splitlines() if row.startswith(base)]
        paths = [*{f"{row.split(':')[0].partition('/')[2]}\n".encode(): None for row in rows}]
        agree(f"the first page of {pattern}", paths, expected[: len(paths)])
        return [timed(run.grep, pattern) for _ in range(2 * rig.repeats)]


def _peak(rig: Rig, *command: str) -> float:
    """The most that a command has had resident, in MB."""
    script = shlex.join([sys.executable, "-c", _PEAK, *command])
    return int(rig.sh(script, rig.folder)[1][0]) * 1024 / 1e6
