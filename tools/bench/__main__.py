import argparse
import contextlib
import itertools
import math
import os
import platform
import sys
import tempfile
import time
import traceback
from collections.abc import Generator
from pathlib import Path

from tools import release
from tools.bench import (
    against,
    blaming,
    clients,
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
    starting,
    table,
    tooling,
    unpacking,
    writing,
)
from tools.bench.against import Work
from tools.bench.peers import editors, engines, environment
from tools.bench.rig import Rig
from tools.bench.table import Row

# In the order of a whole run, with what an agent waits for first. The replica is last, as it
# leaves thousands of agents in the store.
GROUPS: dict[str, list[Work]] = {
    "Importing, turns and commands": [
        writing.load,
        reading.turn,
        starting.start,
    ],
    "Searching": [
        searching.index,
        searching.search,
        grepping.common,
        relevance.relevance,
    ],
    "Saving": [
        writing.save,
        tooling.tools,
        unpacking.small,
    ],
    "Reading a mount": [
        reading.ripgrep,
        reading.grep,
        reading.cache,
        reading.find,
        reading.memory,
    ],
    "Beside other search engines and agents' tools": [engines.engines, editors.editors],
    "A million documents": [reading.million],
    "Sharing a document": [sharing.sharing, judging.judging, comparing.comparing],
    "Many runs at once": [fleet.fleet, crowd.crowd],
    "Many changes at once": [
        writing.move,
        writing.remove,
        writing.append,
        writing.first,
        writing.rules,
        reviewing.review,
        reviewing.sync,
    ],
    "Copies and scratch": [copying.copy, generating.scratch],
    "History": [reading.log, blaming.blame, pinning.snapshot],
    "The web page and distilling": [pages.pages, distilling.vocabulary],
    "Over a network": [
        distance.distance,
        remote.https,
        hosted.mcp,
        remote.streaming,
        remote.replica,
    ],
}
WORKS = {work.__name__: work for works in GROUPS.values() for work in works}
HEADINGS = {work.__name__: heading for heading, works in GROUPS.items() for work in works}
# These call the checkout's kbfs whatever their rig's command is.
ONLY_CURRENT = {"pages", "fleet", "tools", "review", "sync"}
ONLY_CURRENT |= {"index", "search", "relevance", "vocabulary", "comparing", "scratch"}
ONLY_CURRENT |= {"common", "snapshot", "blame", "start"}
ONLY_CURRENT |= {"https", "replica", "streaming", "mcp", "engines", "editors"}
AGAINST_BY_DEFAULT = ("turn", "grep", "save", "load")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Prints tables.")
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of: {', '.join(WORKS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--repeats", type=int, default=3, help="of each quick step")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="reuse the trees and store here")
    parser.add_argument(
        "--against",
        metavar="COMMIT",
        help=f"compare with this commit or release; by default {', '.join(AGAINST_BY_DEFAULT)}",
    )
    parser.add_argument("--data-set", type=Path, metavar="DIR", help="SciFact, for nDCG@10")
    parser.add_argument(
        "--minutes", type=float, default=math.inf, help="start no further work after this long"
    )
    parser.add_argument("--install", action="store_true", help="only install what is compared")
    options = parser.parse_args()
    if options.install:
        clients.install()
        environment.install()
        release.install(starting.RELEASE)
        return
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
        stack.callback(rig.close)
        rig.data_set = options.data_set
        postgres = rig.sql("show server_version").split()[0]
        print(
            f"{os.cpu_count()} cores, Linux {platform.release()}, "
            f"Python {platform.python_version()}, Postgres {postgres}"
        )
        failed, deadline = [], time.monotonic() + 60 * options.minutes
        names = options.works or (AGAINST_BY_DEFAULT if installed else WORKS)
        for heading, group in itertools.groupby(names, HEADINGS.get):
            print(f"\n### {heading}\n\n{table.HEADER}", flush=True)
            for name in group:
                work = WORKS[name]
                rows = against.rows(rig, installed, work) if installed else _rows(rig, work)
                if time.monotonic() > deadline:
                    print(Row(f"The work `{name}`", "**not run**: out of time"), flush=True)
                    failed.append(name)
                elif not print_rows(name, rows):
                    failed.append(name)
    if failed:
        sys.exit(f"These works failed, or were not run: {', '.join(failed)}")


def _rows(rig: Rig, work: Work) -> Generator[Row, None, None]:
    yield from work(rig)


def print_rows(name: str, rows: Generator[Row, None, None]) -> bool:
    """Prints a work's rows, and says whether it ended well. Its time and any error go to stderr."""
    start = time.monotonic()
    try:
        with contextlib.closing(rows):
            for row in rows:
                print(row, flush=True)
    except Exception:
        traceback.print_exc()
        print(Row(f"The work `{name}`", "**failed**", met=False), flush=True)
        return False
    finally:
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return True


if __name__ == "__main__":
    main()
