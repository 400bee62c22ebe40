"""Four runs stay mounted while a cluster changes its primary, again and again."""

import contextlib
import itertools
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import kbfs
from tools.cluster import LEADER_TTL, Cluster, running_cluster, wait_for
from tools.soak.workload import Workload

RUNS = 4
RESUME_WITHIN = 5
# The outage after a machine's death outlasts this, so every lease is over on the new primary.
LEASE = LEADER_TTL - 2
TIMEOUT = 5
KINDS = ("switchover", "killed", "switchover", "killed with its Patroni", "cut off, then killed")


class Failovers(Workload):
    def __init__(self, folder: Path, seed: int, cluster: Cluster) -> None:
        super().__init__(
            folder, seed, cluster.url, KBFS_LEASE=str(LEASE), KBFS_TIMEOUT=str(TIMEOUT)
        )
        self.cluster = cluster
        self.taken_for_dead: list[str] = []
        self.ended_badly = 0

    @contextlib.contextmanager
    def mounted(self, who: str) -> Iterator[None]:
        """Nothing mounts again, so a run that does not last fails the test."""
        at = self.folder / who
        at.mkdir()
        run = self.runs[who] = json.loads(self.must("--json", "mount", who, at))["run"]
        try:
            yield
        finally:
            report = json.loads(self.kbfs("--json", "unmount", at).stdout or "{}")
            self.ended_badly += report.get("run") != run or report["holds"] > 0

    def agent(self, who: str) -> None:
        rng = random.Random(f"{self.seed}{who}")
        while not self.over.wait(rng.uniform(0, 0.2)):
            self.attempt(who, lambda: self.work(who, self.folder / who / "kb", rng))

    def recoverer(self) -> None:
        """Looks for dead runs as `kbfs serve` does, but often enough to come before their polls."""
        with kbfs.connect(self.cluster.url) as store:
            while not self.over.wait(0.1):
                with contextlib.suppress(kbfs.KbfsError):
                    self.taken_for_dead += store.recover()

    def fail_over(self, kind: str, agents: list[str]) -> tuple[float, float]:
        """Gives the seconds from the fault to the promotion, and from that until every run has
        had a write acknowledged."""
        primary, standby = self.cluster.heal()
        if kind == "cut off, then killed":
            self.cluster.cut_off(primary)
            time.sleep(2 * TIMEOUT)  # writers give up on commits that only this server has
        struck = time.time()
        if kind == "switchover":
            self.cluster.switch_over(primary, standby)
        else:
            self.cluster.kill(primary, patroni_too=kind == "killed with its Patroni")
        promoted = self.cluster.promotion_of(standby, struck)
        self.ledger.faults[kind] += 1
        times = [self.ledger.stored_at[who] for who in agents]
        wait_for(lambda: all(each and each[-1] > promoted for each in times), "writes to resume")
        resumed = max(next(at for at in each if at > promoted) for each in times)
        return promoted - struck, resumed - promoted

    def run(self, faults: int) -> dict[str, Any]:
        agents, rng = self.prepare(RUNS), random.Random(self.seed)
        jobs = [partial(self.agent, who) for who in agents]
        delays = []
        with contextlib.ExitStack() as stack:
            for who in agents:
                stack.enter_context(self.mounted(who))
            stack.enter_context(self.working(*jobs, partial(self.outsider, 3), self.recoverer))
            for kind in itertools.islice(itertools.cycle(KINDS), faults):
                time.sleep(rng.uniform(1, 2))
                outage, delay = self.fail_over(kind, agents)
                print(
                    f"{kind}: promoted in {outage:.1f} s, writing {delay:.1f} s later",
                    file=sys.stderr,
                )
                delays.append(delay)
                self.watch()
        result = self.audit()
        result["must be 0"] |= {
            "runs that did not end whole": self.ended_badly,
            "live runs taken for dead": len(self.taken_for_dead),
            f"resumed after over {RESUME_WITHIN} s": sum(each > RESUME_WITHIN for each in delays),
        }
        seconds = {"median": round(statistics.median(delays), 1), "most": round(max(delays), 1)}
        return {"seconds from promotion to writes": seconds} | result


def soak(faults: int, seed: int) -> dict[str, Any]:
    with running_cluster() as cluster, tempfile.TemporaryDirectory(prefix="kbfs-soak.") as name:
        return Failovers(Path(name), seed, cluster).run(faults)
