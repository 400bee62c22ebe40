"""What `status` and `unmount` do. It needs no click, so that they can start without it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from kbfs.cli import output
from kbfs.frontends.daemon import client

if TYPE_CHECKING:
    from kbfs.model.reports import Report


def status(folder: Path, *, new: bool = False, as_json: bool = False) -> int:
    answer = client.status(folder, only_new=new)
    if as_json:
        output.emit(answer)
    elif answer["text"] or new:
        output.say_lines(answer["text"])
    else:
        output.say("Nothing was refused, and nothing is waiting.")
    return 0


def unmount(folder: Path, *, as_json: bool = False) -> int:
    report = client.unmount(folder)
    tell(report, output.say, as_json=as_json)
    return report.exit_code


def tell(report: "Report", say: Callable[[str], None], *, as_json: bool = False) -> None:
    if as_json:
        output.emit(vars(report))
        return
    say(
        f"Run {report.run}: {report.written:,} written, {report.renamed:,} renamed, "
        f"{report.deleted:,} deleted, {report.refused:,} refused, {report.held:,} held."
    )
    for title, paths in (
        ("Cut to zero bytes", report.truncated),
        ("A program's swap or lock file, not stored", report.discarded),
        ("Not stored", report.failed),
    ):
        for path in paths:
            say(f"{title}: {path}")
    if report.scratch:
        say(f"Kept local as scratch, not stored: {output.first_few(report.scratch)}")
    for notice in report.notices:
        say(notice)
