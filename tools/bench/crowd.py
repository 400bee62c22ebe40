"""Many runs on one base, through PgBouncer."""

import contextlib
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

from tools.bench import corpus
from tools.bench.pooler import pooler
from tools.bench.rig import Mounted, Rig
from tools.bench.table import Row, agree, duration

_POOL = 10
_PROBES = 5  # of the runs that write flat out, those whose writes are watched


def _drive(
    mounts: Sequence[Mounted], seconds: float, *, pause: float, watched: int
) -> tuple[int, list[float]]:
    """Each run saves a document of its own, and the next run waits to see it."""
    end = time.monotonic() + seconds

    def work(index: int) -> tuple[int, list[float]]:
        mine, theirs = (
            mounts[n % len(mounts)].folder / corpus.path(index) for n in (index, index + 1)
        )
        saves, delays, body = 0, [], corpus.text(index)[20:]
        time.sleep(random.random() * pause)
        while (start := time.monotonic()) < end:
            text = b"%019d\n" % time.time_ns() + body
            if index < watched:
                theirs.read_bytes()  # the worst case: its kernel has just cached the old one
            mine.write_bytes(text)
            saves, saved = saves + 1, time.monotonic()
            if index < watched:
                while theirs.read_bytes() != text:
                    agree("a write shows", time.monotonic() < saved + 60)
                    time.sleep(0.05)
                delays.append(time.monotonic() - saved)
            time.sleep(max(0, start + pause - time.monotonic()))
        return saves, delays

    with ThreadPoolExecutor(len(mounts)) as pool:
        results = list(pool.map(work, range(len(mounts))))
    return sum(saves for saves, _ in results), [d for _, delays in results for d in delays]


def crowd(rig: Rig) -> Iterator[Row]:
    runs, seconds = max(3, rig.scaled(2000) // 100), rig.scaled(600) / 100
    base = rig.base(rig.tree(100), "crowded")
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(pooler(rig.server, rig.url, _POOL))
        mounts = [stack.enter_context(rig.mount(base, "--database-url", url)) for _ in range(runs)]
        for how, pause, watched in (("once a second", 1, runs), ("flat out", 0, _PROBES)):
            before = rig.server_seconds()
            saves, delays = _drive(mounts, seconds, pause=pause, watched=watched)
            each = (rig.server_seconds() - before) / saves
            work = f"{runs} runs through PgBouncer, saving {how}"
            yield Row(work, f"{saves / seconds:,.0f} commits a second")
            p99 = quantiles(delays * 2, n=100, method="inclusive")[98]
            yield Row("Until another run sees it, p99", duration(p99), target="< 1 s", met=p99 < 1)
            yield Row("Postgres CPU for a commit, with its reads by all runs", duration(each))
