"""Times a correct save of a document that others have changed many times during the run."""

import contextlib
import errno
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from tools.bench.rig import Rig, timed, wait_for
from tools.bench.table import Row, agree, compare, duration

Save = Callable[[Path, bytes], object]

_BASE = "judging"
_LINES = 2500  # of 40 bytes each
_OUTSIDE_LINES = 2000  # others edit these, and the judged runs edit those after them
_PLAIN_SAVES = 5
_UNDER = 10


def _by_rename(file: Path, text: bytes) -> None:
    temporary = file.with_name(f"{file.name}.tmp")
    temporary.write_bytes(text)
    temporary.replace(file)


_SAVES: dict[str, Save] = {"by rename": _by_rename, "in place": Path.write_bytes}


def _line(number: int, note: str) -> bytes:
    return f"- Fact {number}: {note}".ljust(39, ".").encode() + b"\n"


def _edited(text: bytes, number: int, note: str) -> bytes:
    lines = text.splitlines(keepends=True)
    lines[number] = _line(number, note)
    return b"".join(lines)


def judging(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(1000)
    for way, save in _SAVES.items():
        work = f"Save 100 KB {way}, after {count:,} outside versions"
        judged, plain = _measure(rig, save, count)
        target = f"< {_UNDER}"
        if refusals := rig.repeats - len(judged):
            failure = f"**refused**, {refusals} of {rig.repeats} times"
            yield Row(work, failure, f"a plain save {duration(median(plain))}", "", target, False)
        else:
            row = compare(work, judged, {"a plain save": plain}, None)
            yield row._replace(target=target, met=median(judged) < _UNDER * median(plain))


def _measure(rig: Rig, save: Save, count: int) -> tuple[list[float], list[float]]:
    """Gives the seconds of the judged saves that landed, and of the plain ones. Each repeat has a
    run of its own, as a run's later saves might reuse the work of its first."""
    text = b"".join(_line(number, "as it began") for number in range(_LINES))
    judged, plain = list[float](), list[float]()
    with rig.scratch() as scratch, contextlib.ExitStack() as runs:
        (tree := scratch / "seed").mkdir()
        for name in ("shared", *(f"plain{n}" for n in range(rig.repeats))):
            (tree / f"{name}.md").write_bytes(text)
        rig.base(tree, _BASE)
        folders = [
            runs.enter_context(rig.contender(f"judged{n}", _BASE, scratch / f"run{n}"))
            for n in range(rig.repeats)
        ]
        agree("the first text", text, *((each / "shared.md").read_bytes() for each in folders))
        with rig.mount(_BASE) as outside:
            for version in range(count):
                text = _edited(text, 2 * version % _OUTSIDE_LINES, f"outside edit {version}")
                (outside.folder / "shared.md").write_bytes(text)
        rig.settle()
        for n, folder in enumerate(folders):
            plain += _plain_saves(save, folder / f"plain{n}.md")
            _wait_to_read(folder / "shared.md", text)
            new = _edited(text, _LINES - 1 - 2 * n, "the run's edit")
            try:
                judged.append(timed(save, folder / "shared.md", new))
                text = new
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
            agree("a judged save", rig.kbfs("cat", f"{_BASE}/shared.md").encode(), text)
    rig.drop(_BASE)
    return judged, plain


def _plain_saves(save: Save, file: Path) -> list[float]:
    # Content that the store has already would be cheaper to save.
    return [
        timed(save, file, _edited(file.read_bytes(), number, f"edit of {file.name}"))
        for number in range(_PLAIN_SAVES)
    ]


def _wait_to_read(file: Path, text: bytes) -> None:
    wait_for(lambda: file.read_bytes() == text)
