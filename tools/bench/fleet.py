"""Holds 10,000 runs on 1,000 bases through PgBouncer, of which 100 save once a second."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import kbfs
from tools.bench import corpus
from tools.bench.fleet_member import DOCUMENT, RUNS_ON_A_BASE
from tools.bench.pooler import allow_many_files, router
from tools.bench.rig import Rig, processor_seconds
from tools.bench.table import Row, duration, p99

_POOL = 10
_BASES_IN_A_PROCESS = 250  # each run has five descriptors
_BUSY_ONE_IN = 10  # bases
_SECONDS = 48  # of saving, after a third of that idle: together they are longer than a lease

# For each base, the agent of each of its runs, with its token if the store is behind a server.
Plan = Mapping[str, Sequence[tuple[str, str | None]]]


class _Member:
    """A process that holds the runs of some bases, and answers each order with a line."""

    def __init__(self, stack: contextlib.ExitStack, **first_order: object) -> None:
        command = [sys.executable, "-m", "tools.bench.fleet_member"]
        self._process = stack.enter_context(
            subprocess.Popen(
                command,
                env=os.environ | {"no_proxy": "*"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        stack.callback(self._process.kill)
        self.pid = self._process.pid
        self.order(**first_order)

    def order(self, **order: object) -> None:
        print(json.dumps(order), file=self._process.stdin, flush=True)

    def answer(self) -> Any:
        assert self._process.stdout
        return json.loads(self._process.stdout.readline())


class Phase(NamedTuple):
    """What a fleet did and used for a while."""

    cores: dict[str, float]  # of Postgres, of each process between, and of "the runs"
    saves: list[float]  # how long each took
    delays: list[float]  # until another run saw each


class Fleet:
    """Runs that have started. `between` has the id of each process on their way to Postgres."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        rig: Rig,
        url: str,
        plan: Plan,
        *,
        busy_one_in: int,
        between: Mapping[str, int],
        ca_file: Path | None = None,
    ) -> None:
        self._rig = rig
        self._between = between
        self._store = stack.enter_context(kbfs.connect(rig.url))
        self._members = []
        start = time.monotonic()
        for first in range(0, len(plan), _BASES_IN_A_PROCESS):
            names = [*plan][first : first + _BASES_IN_A_PROCESS]
            bases, busy = {name: plan[name] for name in names}, names[::busy_one_in]
            member = _Member(
                stack, url=url, ca_file=ca_file and str(ca_file), bases=bases, busy=busy
            )
            self._members.append(member)
        self._runs = {run for member in self._members for run in member.answer()}
        self._taken_for_dead: set[str] = set()
        way = " and ".join(between)
        self.started = Row(
            f"{len(self._runs):,} runs start on {len(plan):,} bases, through {way}",
            duration(time.monotonic() - start),
        )

    def hold(self, seconds: float, *, saving: bool = False, watching: bool = False) -> Phase:
        """Lets the runs go on, while another party recovers the dead."""
        before, start = self._used(), time.monotonic()
        for member in self._members:
            member.order(seconds=seconds, saving=saving, watching=watching)
        while (left := start + seconds - time.monotonic()) > 0:
            time.sleep(min(left, 5))
            self._taken_for_dead.update(self._store.recover())
        answers = [member.answer() for member in self._members]
        took = time.monotonic() - start
        return Phase(
            {name: (used - before[name]) / took for name, used in self._used().items()},
            [each for answer in answers for each in answer["saves"]],
            [each for answer in answers for each in answer["delays"]],
        )

    def end(self) -> Row:
        for member in self._members:
            member.order()
        errors = sum(member.answer() for member in self._members)
        lost = len(self._runs & self._taken_for_dead)
        return Row("Errors; leases lost", f"{errors}; {lost}", target="0; 0", met=not errors + lost)

    def _used(self) -> dict[str, float]:
        return {
            "Postgres": self._rig.server_seconds(),
            **{name: processor_seconds(pid) for name, pid in self._between.items()},
            "the runs": sum(processor_seconds(member.pid) for member in self._members),
        }


def tenants(store: kbfs.Store, count: int) -> list[str]:
    """Makes bases that each have the fleet's document."""
    names = [f"tenant{n}" for n in range(count)]
    for name in names:
        store.create_base(name, exist_ok=True)
        store.write(f"{name}/{DOCUMENT}", corpus.text(0), force=True)
    return names


def fleet(rig: Rig) -> Iterator[Row]:
    """It has a store of its own, which is not busy with what other works left."""
    with rig.scratch() as folder, rig.beside(folder, rig.command) as own:
        yield from _through_pgbouncer(own)


def _through_pgbouncer(rig: Rig) -> Iterator[Row]:
    with kbfs.connect(rig.url) as store:
        names = tenants(store, rig.scaled(1000, 2))
        for name in names:
            store.link(name, name)
    plan = {name: [(name, None)] * RUNS_ON_A_BASE for name in names}
    count, seconds = len(names) * RUNS_ON_A_BASE, rig.scaled(_SECONDS, 2)
    allow_many_files()
    rig.settle()
    with contextlib.ExitStack() as stack:
        bouncer = stack.enter_context(router({"kbfs": (rig.server, rig.url)}, _POOL, count + 1000))
        url, between = bouncer.urls["kbfs"], {"PgBouncer": bouncer.pid}
        runs = Fleet(stack, rig, url, plan, busy_one_in=_BUSY_ONE_IN, between=between)
        yield runs.started
        idle = runs.hold(seconds / 3).cores["Postgres"]
        yield Row("All idle: Postgres", f"{idle:.2f} cores; {duration(idle / count)} a second each")
        busy = runs.hold(seconds, saving=True, watching=True)
        yield cores(f"With {len(busy.saves) / seconds:.0f} saves a second", busy, "Postgres", 1)
        late = p99(busy.delays)
        yield Row("Until another run sees one, p99", duration(late), target="< 1 s", met=late < 1)
        yield runs.end()


def cores(work: str, phase: Phase, whose: str, under: float | None) -> Row:
    """The processor time of one party, beside that of the others."""
    used = phase.cores[whose]
    others = "; ".join(f"{name} {each:.2f}" for name, each in phase.cores.items() if name != whose)
    row = Row(f"{work}: {whose}", f"{used:.2f} cores", others)
    return row if under is None else row._replace(target=f"< {under:g} core", met=used < under)
