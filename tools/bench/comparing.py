"""Times the save rule, the diff and the merge on a text, and on one that is ten times as long."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from kbfs.text import diffs, merge
from kbfs.text.lines import Lines, Text
from kbfs.text.save_rule import judge
from tools.bench.rig import Rig
from tools.bench.table import Row, compare

Work = Callable[[], object]

_LINES = 5000  # of 40 bytes each, in the shorter text
_AT_MOST = 15  # times as long


def _lines(count: int, word: str) -> Lines:
    return [f"{word} line {n}".ljust(39, ".").encode() + b"\n" for n in range(count)]


def _changed(lines: Lines, *indexes: int) -> bytes:
    return b"".join(b"changed\n" if n in indexes else line for n, line in enumerate(lines))


def _judging(*sides: Lines) -> Work:
    before, stored, new = (b"".join(each) for each in sides)
    return lambda: judge(*map(Text.of, (before, stored, stored, new)))


def _rewritten(count: int) -> Work:
    theirs, mine = _lines(count, "their"), _lines(count, "my")
    saved = [line for n in range(0, count, 4) for line in (*theirs[n : n + 4], mine[n])]
    return _judging(_lines(count, "old"), theirs, saved)


def _halved(count: int) -> Work:
    old = _lines(count, "old")
    head, tail = old[: count // 4], old[3 * count // 4 :]
    return _judging(old, head + tail, head + _lines(300, "my") + tail)


def _prose(count: int) -> Lines:
    return [each for line in _lines(count, "old") for each in (line, b"\n")]


def _yaml(count: int) -> Lines:
    return [b"- kind: service\n", b"  enabled: true\n", b"  n: 1\n"] * count


def _diffing(text: Callable[[int], Lines], count: int) -> Work:
    old = text(count)
    return partial(diffs.unified, b"".join(old), _changed(old, 4, len(old) - 6), "a", "b")


def _merging(count: int) -> Work:
    old = _prose(count)
    return partial(merge.merge, b"".join(old), _changed(old, 4, len(old) - 6), _changed(old, 100))


_WORKS: dict[str, Callable[[int], Work]] = {
    "Judge a line after every fourth, where others rewrote all": _rewritten,
    "Judge 300 lines where others removed half": _halved,
    "Diff two far edits of prose": partial(_diffing, _prose),
    "The same in YAML that repeats one entry": partial(_diffing, _yaml),
    "Merge edits of prose": _merging,
}


def _processor_time(work: Work) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def comparing(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(_LINES)
    for name, prepare in _WORKS.items():
        short, long = prepare(count), prepare(10 * count)
        short()  # the first call imports RapidFuzz
        small, large = ([_processor_time(w) for _ in range(rig.repeats)] for w in (short, long))
        work = f"{name}, in {400 * count / 1e6:g} MB"
        yield compare(work, large, {"a tenth of that": small}, _AT_MOST)
