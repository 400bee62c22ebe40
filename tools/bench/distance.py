"""Works on a database that is 20 ms away, where only the number of requests matters."""

import contextlib
import time
from collections.abc import Iterator

from tools.bench.relay import Relay
from tools.bench.rig import Rig
from tools.bench.table import Row, agree, duration

ROUND_TRIP = 0.02
PER_FOLDER = 20


def distance(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(200, PER_FOLDER)
    tree = rig.tree(count, PER_FOLDER)
    base = rig.base(tree, "distant")
    _, expected = rig.sh("grep -r ''", tree)
    rig.clear_cache()

    @contextlib.contextmanager
    def measured(work: str, files: int, at_most: float) -> Iterator[None]:
        before, start = relay.requests, time.perf_counter()
        yield
        seconds, each = time.perf_counter() - start, (relay.requests - before) / files
        requests = f"{each:.2f} requests a file" if files > 1 else f"{each:.0f} requests"
        row = Row(f"At 20 ms: {work}", f"{duration(seconds)}; {requests}", samples=[seconds])
        rows.append(row._replace(target=f"≤ {at_most:g} requests", met=each <= at_most))

    rows: list[Row] = []
    with rig.mount(base) as warming:
        rig.sh("grep -r ''", warming.folder)
    relay = Relay(rig.server.sockets, rig.url, ROUND_TRIP)
    with contextlib.closing(relay), contextlib.ExitStack() as run:
        with measured("mount", 1, 5):
            at = run.enter_context(rig.mount(base, "--database-url", relay.url)).folder
        with measured(f"`cat` of {count}, one by one, from a warm cache", count, 2):
            rig.sh(f"(cd {tree}; find . -type f) | xargs -n 1 cat", at)
        with measured(f"`cp -r` of {count}", count, 1.3):
            rig.sh(f"cp -r {tree} by-cp", at)
        with measured(f"`rsync -a` of {count}", count, 3.3):
            rig.sh(f"rsync -a {tree}/ by-rsync", at)
        copies = [rig.sh("grep -r ''", at / name)[1] for name in ("by-cp", "by-rsync")]
        agree("the copies", expected, *copies)
        rig.sh("mv by-cp moved", at)
        with measured("unmount, with a journal", 1, 5):
            run.close()
    yield from rows
