"""Counts what goes wrong when agents with real file tools take turns on a shared MEMORY.md.

Each client and pattern has its own document. A turn edits all of them, so that they share the wait
for the last turn's text and the commands that look at the store.
"""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tools.bench import clients
from tools.bench.clients import Client, ToolFailed
from tools.bench.memories import PATTERNS, Memory
from tools.bench.rig import Rig, wait_for
from tools.bench.table import Row

_BASE = "sharing"
_TEAMS = (("ann", "bob"), ("ann", "bob", "cyd", "dee"))
_ROUNDS = 4
_TRIES = 3
_MOST_REFUSED = 0.01
_MODES = {"a mount": (), "a live copy": ("--copy", "--live")}
_FAULTS = {
    "false": "false open conflicts",
    "quiet": "quiet losses",
    "told": "other edits lost, or given up",
}

Counts = Mapping[str, Counter[str]]  # by client


def sharing(rig: Rig) -> Iterator[Row]:
    with rig.scratch() as folder, clients.started(folder) as tools:
        for mode, options in _MODES.items():
            yield from _rows(f"Sharing on {mode}", measure(rig, folder, tools, options))


def measure(rig: Rig, folder: Path, tools: Mapping[str, Client], options: Sequence[str]) -> Counts:
    """Lets each team take its turns, in runs below the folder that are mounted with `options`."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for agents in _TEAMS:
        with rig.scratch(folder) as scratch:
            for memory, found in _Team(rig, scratch, tools, options, agents).play():
                counts[memory.client].update(found)
    return counts


def _rows(title: str, counts: Counts) -> Iterator[Row]:
    total = sum(counts.values(), Counter[str]())
    yield Row(
        f"{title}: correct edits refused",
        _refusals(total, counts),
        target=f"≤ {_MOST_REFUSED:.0%}",
        met=total["refused"] <= _MOST_REFUSED * total["edits"],
    )
    for key, words in _FAULTS.items():
        yield Row(f"{title}: {words}", str(total[key]), target="0", met=not total[key])


def _refusals(total: Counter[str], counts: Counts) -> str:
    refused, edits = total["refused"], total["edits"]
    whose = ", ".join(f"{name} {each['refused']}" for name, each in counts.items())
    return f"{refused} of {edits}, {refused / edits:.1%}" + (f" ({whose})" if refused else "")


class _Team:
    """Some agents, each in one run that lasts for all of its turns."""

    def __init__(
        self,
        rig: Rig,
        scratch: Path,
        tools: Mapping[str, Client],
        options: Sequence[str],
        agents: Sequence[str],
    ) -> None:
        self._rig = rig
        self._scratch = scratch
        self._tools = tools
        self._options = tuple(options)
        self._agents = agents
        self._memories = [Memory(name, pattern, agents) for name in tools for pattern in PATTERNS]
        self._told: set[int] = set()

    def play(self) -> list[tuple[Memory, Counter[str]]]:
        rig = self._rig
        self._seed()
        with contextlib.ExitStack() as runs:
            folders = {
                agent: runs.enter_context(
                    rig.contender(agent, _BASE, self._scratch / agent, *self._options)
                )
                for agent in self._agents
            }
            for step in range(1, rig.scaled(_ROUNDS, least=2) + 1):
                for agent, folder in folders.items():
                    self._turn(agent, folder, step)
        final = self._stored()
        listed = json.loads(rig.kbfs("conflicts", "--base", _BASE, "--json"))
        # A conflict may name a tool's temporary file, which is in its document's folder.
        still_open = Counter(Path(conflict["path"]).parent for conflict in listed)
        rig.drop(_BASE)
        return [
            (each, each.counts(final[each], still_open[Path(each.path).parent]))
            for each in self._memories
        ]

    def _seed(self) -> None:
        tree = self._scratch / "seed"
        for memory in self._memories:
            (tree / memory.path).parent.mkdir(parents=True)
            (tree / memory.path).write_text(memory.first_text)
        self._rig.drop(_BASE)
        self._rig.load(_BASE, tree)

    def _stored(self) -> dict[Memory, str]:
        with self._rig.scratch() as folder:
            self._rig.kbfs("export", _BASE, folder)
            return {memory: (folder / memory.path).read_text() for memory in self._memories}

    def _turn(self, agent: str, folder: Path, step: int) -> None:
        stored = self._stored()
        try:
            wait_for(lambda: all((folder / m.path).read_text() == stored[m] for m in stored))
        except TimeoutError as error:
            raise TimeoutError(f"the stored text did not reach {folder}: {error}") from None
        refused = left = self._attempt(agent, folder, step, self._memories)
        for _ in range(_TRIES - 1):
            left = left and self._attempt(agent, folder, step, left)
        for memory, before in stored.items():
            was_refused, has_landed = memory in refused, memory not in left
            memory.record(
                agent, step, was_refused=was_refused, has_landed=has_landed, before=before
            )

    def _attempt(self, agent: str, folder: Path, step: int, memories: list[Memory]) -> list[Memory]:
        """Reads and then edits each document, and gives those whose edit was refused."""
        refused = set()
        for memory in memories:
            tool, file = self._tools[memory.client], folder / memory.path
            old, new = memory.change(tool.read(file), agent, step)
            try:
                tool.edit(file, old, new)
            except ToolFailed:
                refused.add(memory.path)
        if self._options:
            refused |= self._refused_in_copy(folder)
        return [memory for memory in memories if memory.path in refused]

    def _refused_in_copy(self, folder: Path) -> set[str]:
        """Has the copy store what was written, and gives the paths of its new refusals."""
        status = json.loads(self._rig.kbfs("status", folder.parent, "--new", "--json"))
        new = [each for each in status["conflicts"] if each["id"] not in self._told]
        self._told.update(each["id"] for each in new)
        # A conflict that begins as `overwrote` is about a save that landed.
        return {each["path"] for each in new if each["state"] != "overwrote"}
