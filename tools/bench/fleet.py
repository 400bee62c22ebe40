"""Holds 10,000 runs on 1,000 bases through PgBouncer, of which 100 save once a second."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import quantiles
from typing import Any

import kbfs
from tools.bench import corpus
from tools.bench.fleet_member import DOCUMENT, RUNS_ON_A_BASE
from tools.bench.pooler import allow_many_files, router
from tools.bench.rig import Rig, processor_seconds
from tools.bench.table import Row, duration

_POOL = 10
_BASES_IN_A_PROCESS = 250  # each run has five descriptors
_BUSY_ONE_IN = 10  # bases
_SECONDS = 90  # longer than a lease


class _Member:
    """A process that holds the runs of some bases, and answers each order with a line."""

    def __init__(self, stack: contextlib.ExitStack, url: str, bases: list[str]) -> None:
        command = [sys.executable, "-m", "tools.bench.fleet_member"]
        self._process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(self._process.kill)
        self.pid = self._process.pid
        self.order(url=url, bases=bases, busy=bases[::_BUSY_ONE_IN])

    def order(self, **order: object) -> None:
        print(json.dumps(order), file=self._process.stdin, flush=True)

    def answer(self) -> Any:
        assert self._process.stdout
        return json.loads(self._process.stdout.readline())


def fleet(rig: Rig) -> Iterator[Row]:
    names = [f"tenant{n}" for n in range(rig.scaled(1000, 2))]
    count, seconds = len(names) * RUNS_ON_A_BASE, rig.scaled(_SECONDS, 2)
    allow_many_files()
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(kbfs.connect(rig.url))
        for name in names:
            store.create_base(name, exist_ok=True)
            store.link(name, name)
            store.write(f"{name}/{DOCUMENT}", corpus.text(0), force=True)
        rig.settle()
        bouncer = stack.enter_context(router({"kbfs": (rig.server, rig.url)}, _POOL, count + 1000))
        start = time.monotonic()
        members = [
            _Member(stack, bouncer.urls["kbfs"], names[first : first + _BASES_IN_A_PROCESS])
            for first in range(0, len(names), _BASES_IN_A_PROCESS)
        ]
        runs = {run for member in members for run in member.answer()}
        taken_for_dead: set[str] = set()
        yield Row(
            f"{count:,} runs start on {len(names):,} bases", duration(time.monotonic() - start)
        )

        def cores(seconds: float, *, saving: bool) -> tuple[list[float], list[Any]]:
            """What Postgres, PgBouncer and the runs use, while another party recovers the dead."""

            def used() -> list[float]:
                ours = sum(processor_seconds(member.pid) for member in members)
                return [rig.server_seconds(), processor_seconds(bouncer.pid), ours]

            before, start = used(), time.monotonic()
            for member in members:
                member.order(seconds=seconds, saving=saving)
            while (left := start + seconds - time.monotonic()) > 0:
                time.sleep(min(left, 5))
                taken_for_dead.update(store.recover())
            answers = [member.answer() for member in members]
            took = time.monotonic() - start
            return [(b - a) / took for a, b in zip(before, used(), strict=True)], answers

        (idle, *_), _ = cores(seconds / 3, saving=False)
        yield Row("All idle: Postgres", f"{idle:.2f} cores; {duration(idle / count)} a second each")
        (server, pool, ours), answers = cores(seconds, saving=True)
        delays = [delay for answer in answers for delay in answer["delays"]]
        saves = sum(answer["saves"] for answer in answers) / seconds
        yield Row(
            f"With {saves:.0f} saves a second: Postgres",
            f"{server:.2f} cores",
            f"PgBouncer {pool:.2f}; the runs {ours:.2f}",
            target="< 1 core",
            met=server < 1,
        )
        p99 = quantiles(delays * 2, n=100, method="inclusive")[98]
        yield Row("Until another run sees one, p99", duration(p99), target="< 1 s", met=p99 < 1)
        for member in members:
            member.order()
        errors = sum(member.answer() for member in members)
    lost = len(runs & taken_for_dead)
    yield Row("Errors; leases lost", f"{errors}; {lost}", target="0; 0", met=not errors + lost)
