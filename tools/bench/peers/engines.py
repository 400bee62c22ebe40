"""Ranked search beside tantivy and qmd's keyword search: building, latency and nDCG@10.

Each is called as a library, by a process that has started already and times itself.
"""

import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import quantiles
from typing import NamedTuple

import kbfs
from tools.bench import prose, relevance
from tools.bench.peers import environment
from tools.bench.peers.environment import BIN, HOSTS, QMD
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare

_BASE = "engines"
_LIMIT = 10
_HOSTS: dict[str, tuple[Path | str, ...]] = {
    "tantivy": (BIN / "python", "-I", HOSTS / "tantivy_host.py"),
    "qmd": (BIN / "node", HOSTS / "qmd_host.mjs", QMD),
}


class Trial(NamedTuple):
    """What an engine made of a folder and some queries."""

    building: float  # seconds, from plain files until they can be searched
    times: list[float]  # the seconds of each query
    found: list[list[str]]  # the paths that each query gave


def engines(rig: Rig) -> Iterator[Row]:
    environment.install()
    yield from _speed(rig)
    if rig.data_set:
        yield from _relevance(rig, rig.data_set)


def _speed(rig: Rig) -> Iterator[Row]:
    count, queries = rig.scaled(20_000), prose.queries(40 * rig.repeats)
    tree = rig.prose(count)
    with rig.scratch() as home:
        ours, peers = _trials(rig, tree, [*queries, prose.NEEDLE], home)
        for trial in (ours, *peers.values()):
            best = (tree / trial.found[-1][0]).read_text("utf-8")
            agree("the best hit for the planted words", prose.NEEDLE in best)
        beside = {name: [trial.building] for name, trial in peers.items()}
        yield compare(f"Import and index {count:,} files", [ours.building], beside, None)
        beside = {name: trial.times for name, trial in peers.items()}
        yield compare("A ranked search in those, as a library", ours.times, beside, None)
        beside = {name: [_p95(times)] for name, times in beside.items()}
        yield compare("The same, p95", [_p95(ours.times)], beside, None)
        yield _commands(rig, queries[: 2 * rig.repeats + 1], home / "qmd")


def _commands(rig: Rig, queries: Sequence[str], home: Path) -> Row:
    def qmd(query: str) -> bytes:
        command = [str(QMD / "bin/qmd"), "search", query, "-n", str(_LIMIT)]
        return subprocess.check_output(command, env=environment.variables(home), cwd=home)

    agree("qmd search", b"qmd://notes/" in qmd(prose.NEEDLE))
    ours, theirs = [], []
    for query in queries:
        ours.append(timed(rig.kbfs, "search", query, _BASE, f"--limit={_LIMIT}"))
        theirs.append(timed(qmd, query))
    return compare("The same, as a command", ours, {"`qmd search`": theirs}, None)


def _relevance(rig: Rig, folder: Path) -> Iterator[Row]:
    data = relevance.DataSet(folder)
    with rig.scratch() as tree, rig.scratch() as home:
        data.write(tree)
        ours, peers = _trials(rig, tree, data.queries, home)
    scores = (f"{name} {data.score(trial.found):.3f}" for name, trial in peers.items())
    work = f"nDCG@10 on {folder.name}, {len(data.queries)} queries"
    yield Row(work, f"{data.score(ours.found):.3f}", "; ".join(scores))
    # qmd wants every word of a query, so its score says little without this.
    empty = (f"{name} {trial.found.count([])}" for name, trial in peers.items())
    yield Row("Those queries that find nothing", str(ours.found.count([])), "; ".join(empty))


def _trials(
    rig: Rig, tree: Path, queries: Sequence[str], homes: Path
) -> tuple[Trial, dict[str, Trial]]:
    """That of kbfs, and those of the peers by name."""
    order, peers = json.dumps({"tree": str(tree), "queries": queries, "limit": _LIMIT}), {}
    rig.drop(_BASE)
    rig.settle()
    rig.warm(tree)
    for name, command in _HOSTS.items():
        (home := homes / name).mkdir()
        variables = environment.variables(home)
        said = subprocess.check_output(command, input=order, env=variables, text=True)
        peers[name] = Trial(**json.loads(said))
    return _by_kbfs(rig, tree, queries), peers


def _by_kbfs(rig: Rig, tree: Path, queries: Sequence[str]) -> Trial:
    with kbfs.connect(rig.url) as store:
        store.create_base(_BASE)
        building = timed(store.import_folder, _BASE, tree) + timed(store.build_index, _BASE)
        rig.settle()
        times, found = [], []
        for query in queries:
            start = time.perf_counter()
            hits = store.rank(_BASE, query, limit=_LIMIT)
            times.append(time.perf_counter() - start)
            found.append([hit.path for hit in hits])
    return Trial(building, times, found)


def _p95(times: Sequence[float]) -> float:
    return quantiles(times, n=20)[-1]
