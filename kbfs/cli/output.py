"""Everything that commands print. Users' text is made harmless here, and only here.

The hook and `status` print through this too, so what they do not need is imported where it is used.
"""

import contextlib
import json
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from kbfs.model.phrases import printable

if TYPE_CHECKING:
    from datetime import datetime

_Rows = Iterable[Sequence[object]]
Stages = Callable[[str, int, int], None]  # is told a title, how much is done, and of how much

JSON = "kbfs.json"  # where click's context has --json
# Rich measures every cell, which takes seconds on a long listing.
_RICH_ROWS = 500


def wants_json() -> bool:
    import click

    return bool(click.get_current_context().meta.get(JSON))


def say(text: str) -> None:
    print(printable(text))


def say_lines(text: str) -> None:
    sys.stdout.write(printable(text, keep="\n\t"))


def exactly(text: bytes) -> None:
    """Text that a program may need byte for byte. Only a terminal gets it made harmless."""
    if sys.stdout.isatty():
        say_lines(text.decode(errors="surrogateescape"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def emit(value: object) -> None:
    print(json.dumps(value), flush=True)


def fields(record: Any) -> dict[str, Any]:
    """Gives a record's fields as JSON takes them."""
    from datetime import datetime

    if hasattr(record, "as_json"):
        return dict(record.as_json())
    found = record._asdict() if hasattr(record, "_asdict") else dict(vars(record))
    found |= {k: fields(v) for k, v in found.items() if hasattr(v, "_asdict")}
    return found | {k: v.isoformat() for k, v in found.items() if isinstance(v, datetime)}


def result(value: object, text: str) -> None:
    if wants_json():
        emit(value)
    else:
        say(text)


def listing(records: Iterable[object], headers: Sequence[str], rows: _Rows, if_empty: str) -> None:
    """Prints the records as JSON, or else their rows as a table."""
    if wants_json():
        emit([*map(fields, records)])
    else:
        table(headers, rows, if_empty)


def when(moment: "datetime") -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def table(headers: Sequence[str], rows: _Rows, if_empty: str) -> None:
    cells = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    if not cells:
        note(if_empty)
    elif sys.stdout.isatty() and len(cells) <= _RICH_ROWS:
        from rich.console import Console
        from rich.table import Column, Table

        shown = Table(*(Column(h, overflow="fold") for h in headers), box=None, pad_edge=False)
        for row in cells:
            shown.add_row(*row)
        Console(markup=False, emoji=False, highlight=False).print(shown)
    else:
        widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
        for line in (headers, *cells):
            print("  ".join(map(str.ljust, line, widths)).rstrip())


@contextlib.contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal; elsewhere, a line for each tenth of a long job."""
    if not sys.stderr.isatty():
        shown = 0

        def tenths(done: int, total: int) -> None:
            nonlocal shown
            if total >= 1000 and done * 10 // total > shown:
                shown = done * 10 // total
                note(f"{title}: {done:,} of {total:,}")

        yield tenths
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextlib.contextmanager
def stages() -> Iterator[Stages]:
    """Shows the `progress` of one job after another. A job that goes on with only what is left of
    it keeps its first total."""
    with contextlib.ExitStack() as shown:
        current, most, show = "", 0, None

        def tell(title: str, done: int, total: int) -> None:
            nonlocal current, most, show
            if show is None or title != current:
                shown.close()
                current, most, show = title, 0, shown.enter_context(progress(title))
            most = max(most, total)
            show(most - total + done, most)

        yield tell


async def document(blocks: AsyncIterator[bytes]) -> None:
    """Exact bytes, as `cat` gives them; in JSON, as text if they are UTF-8."""
    if not wants_json():
        async for block in blocks:
            sys.stdout.buffer.write(block)
        return
    import base64

    data = b"".join([block async for block in blocks])
    try:
        emit({"text": data.decode()})
    except UnicodeDecodeError:
        emit({"base64": base64.b64encode(data).decode()})


def first_few(paths: list[str], most: int = 20) -> str:
    """Names some paths, and counts the rest."""
    rest = len(paths) - most
    return ", ".join(paths[:most]) + f" and {rest:,} more (see --json)" * (rest > 0)
