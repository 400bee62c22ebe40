import argparse
import contextlib
import os
import platform
import tempfile
from pathlib import Path

from tools import release
from tools.bench import (
    against,
    blaming,
    comparing,
    copying,
    crowd,
    distance,
    distilling,
    fleet,
    generating,
    grepping,
    hosted,
    judging,
    pages,
    pinning,
    reading,
    relevance,
    remote,
    reviewing,
    searching,
    sharing,
    table,
    tooling,
    writing,
)
from tools.bench.rig import Rig

WORKS = {
    work.__name__: work
    for work in (
        *(reading.turn, reading.find, reading.grep, reading.real, reading.cache),
        *(searching.index, searching.search, searching.million, searching.ripgrep),
        grepping.common,
        relevance.relevance,
        *(writing.save, writing.remove, writing.move, writing.load, writing.append),
        *(writing.first, writing.rules, judging.judging, comparing.comparing, sharing.sharing),
        *(reading.log, reading.memory, crowd.crowd, copying.copy, pages.pages),
        *(distance.distance, fleet.fleet, tooling.tools, hosted.mcp),
        *(remote.https, remote.replica, remote.streaming),
        *(reviewing.review, reviewing.sync, distilling.vocabulary, generating.scratch),
        blaming.blame,
        pinning.snapshot,
    )
}
# These call the checkout's kbfs whatever their rig's command is.
ONLY_CURRENT = {"pages", "fleet", "tools", "review", "sync"}
ONLY_CURRENT |= {"index", "search", "million", "relevance", "vocabulary", "comparing", "scratch"}
ONLY_CURRENT |= {"https", "replica", "streaming", "mcp"}
ONLY_CURRENT |= {"common", "snapshot", "blame"}
AGAINST_BY_DEFAULT = ("turn", "grep", "save", "load")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Prints a table.")
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of: {', '.join(WORKS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="reuse the trees and store here")
    parser.add_argument(
        "--against",
        metavar="COMMIT",
        help=f"compare with this commit or release; by default {', '.join(AGAINST_BY_DEFAULT)}",
    )
    parser.add_argument("--data-set", type=Path, metavar="DIR", help="SciFact, for `relevance`")
    options = parser.parse_args()
    if unknown := set(options.works) - WORKS.keys():
        parser.error(f"no such work: {', '.join(unknown)}")
    installed = None
    if options.against:
        if unfit := ONLY_CURRENT.intersection(options.works):
            parser.error(f"--against cannot compare: {', '.join(unfit)}")
        installed = release.install(options.against)
    with contextlib.ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rig = Rig(folder.absolute(), options.scale, options.repeats)
        stack.callback(rig.server.stop)
        rig.data_set = options.data_set
        postgres = rig.sql("show server_version").split()[0]
        print(
            f"{os.cpu_count()} cores, Linux {platform.release()}, "
            f"Python {platform.python_version()}, Postgres {postgres}\n\n{table.HEADER}"
        )
        if installed:
            rows = against.rows(
                rig, installed, [WORKS[name] for name in options.works or AGAINST_BY_DEFAULT]
            )
        else:
            rows = (row for name in options.works or WORKS for row in WORKS[name](rig))
        for row in stack.enter_context(contextlib.closing(rows)):
            print(row, flush=True)


main()
