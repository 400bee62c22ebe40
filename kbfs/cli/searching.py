"""`kbfs grep`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kbfs.cli import output
from kbfs.cli.common import REF, current_mount, in_store, shared_options, wants_json
from kbfs.core.names import Ref
from kbfs.core.wording import printable
from kbfs.daemon import client, places

if TYPE_CHECKING:
    from kbfs.api.store import AsyncStore
    from kbfs.matching import Grepped


class _Printer:
    def __init__(self, *, names_only: bool, counts: bool) -> None:
        self._names_only = names_only
        self._counts = counts
        self._on_terminal = sys.stdout.isatty()
        self.json: list[dict[str, object]] | None = [] if wants_json() else None
        self.matched = False

    def __call__(self, result: "Grepped") -> None:
        path, lines = result.path, result.lines
        self.matched |= bool(lines)
        if self._counts:
            self._put(path=path, count=len(lines))
        elif lines and self._names_only:
            self._put(path=path)
        elif lines:
            withheld = result.is_binary
            for number, line in () if result.is_binary else lines:
                try:
                    self._put(path=path, line=number, text=line.decode())
                except UnicodeDecodeError:
                    withheld = True
            if withheld and self.json is not None:
                self._put(path=path, line=None, text=None)
            elif withheld:
                output.note(f"{path}: binary file matches")

    def _put(self, **fields: object) -> None:
        if self.json is not None:
            self.json.append(fields)
            return
        line = ":".join(map(str, fields.values()))
        if self._on_terminal:
            line = printable(line.removesuffix("\r"), keep="\t")
        sys.stdout.buffer.write(f"{line}\n".encode())


def _locate(where: str) -> tuple[places.Served | None, Ref]:
    """No base is named ".", ".." or "", so those begin a path on this machine."""
    if where.partition("/")[0] not in ("", ".", ".."):
        return current_mount(), REF(where)
    path = Path(os.path.realpath(where))
    mount = places.around(path)
    if mount is None or path == mount.path:
        raise click.UsageError(f'"{where}" is not in a mounted base; write it as BASE[/FOLDER].')
    return mount, REF(str(path.relative_to(mount.path)))


@click.command()
@click.argument("pattern")
@click.argument("where", metavar="BASE[/FOLDER]")
@click.option("-i", "--ignore-case", is_flag=True, help="Upper and lower case are alike.")
@click.option("-F", "--fixed-strings", "fixed", is_flag=True, help="PATTERN is plain text.")
@click.option("-w", "--word-regexp", "words", is_flag=True, help="Match whole words only.")
@click.option("-l", "--files-with-matches", "names_only", is_flag=True, help="Print paths only.")
@click.option("-c", "--count", "counts", is_flag=True, help="Print each document's count of lines.")
@click.option("-r", "-n", "-E", is_flag=True, expose_value=False, help="Always on.")
@click.option(
    "--timeout",
    type=click.FloatRange(0.01, 86400),
    default=20,
    metavar="SECONDS",
    help="Stop after this much matching. Default: 20.",
)
@shared_options
def grep(pattern: str, where: str, names_only: bool, counts: bool, **flags: Any) -> int:
    """Search as `grep -rnE` does, but in the store. Prints path:line:text.

    Inside a run, it sees what the run sees, and takes a path such as . too. Exits 1 if nothing
    matches.
    """
    from kbfs.matching import Matcher

    mount, ref = _locate(where)
    counts &= not names_only
    printer = _Printer(names_only=names_only, counts=counts)

    async def directly(store: "AsyncStore") -> None:
        await store.grep(str(ref), pattern, **flags, every_document=counts, found=printer)

    if mount:
        matcher = Matcher(pattern, **flags)
        for path, data in client.search(mount, ref, matcher.sieve, names_all=counts):
            for each in matcher.flush() if matcher.add(path, data) else ():
                printer(each)
        for each in matcher.flush():
            printer(each)
    else:
        in_store(directly)
    if printer.json is not None:
        output.emit(printer.json)
    return 0 if printer.matched else 1


COMMANDS = (grep,)
