"""An agent's tools beside basic-memory, AgentFS and the MCP filesystem server.

It times a read and an edit, and counts what becomes of the edits of eight writers on one document.
"""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tools.bench import clients, corpus
from tools.bench.clients import ToolFailed
from tools.bench.peers import environment, toolsets
from tools.bench.peers.toolsets import Toolset
from tools.bench.rig import Rig
from tools.bench.table import Row, agree, compare

_WRITERS, _EDITS = 8, 15
_DOCUMENTS = 10
_QUIET_SECONDS = 2  # basic-memory writes its files after it has answered, and then watches them
# For each kind of interface: kbfs, the peers, and any that are only set to write together.
_WAYS: dict[str, tuple[type[Toolset], dict[str, type[Toolset]], dict[str, type[Toolset]]]] = {
    "over MCP": (
        toolsets.KbfsMcp,
        {"the filesystem server": toolsets.FileServer, "basic-memory": toolsets.BasicMemory},
        {},
    ),
    "as a library": (
        toolsets.KbfsLibrary,
        {"AgentFS": toolsets.AgentFs},
        {"AgentFS in eight processes": toolsets.AgentFsApart},
    ),
}


def editors(rig: Rig) -> Iterator[Row]:
    clients.install()
    environment.install()
    edits = rig.scaled(_EDITS, least=3)
    for way, (own, peers, others) in _WAYS.items():
        ours, theirs = _latency(rig, own), {name: _latency(rig, peers[name]) for name in peers}
        for tool, work in (("read", "Read 4 KB"), ("edit", "Edit a line in 4 KB")):
            beside = {name: times[tool] for name, times in theirs.items()}
            yield compare(f"{work} {way}", ours[tool], beside, None)
        lost, refused = together(rig, own, edits)
        counts = {name: together(rig, kind, edits) for name, kind in (peers | others).items()}
        yield Row(
            f"{_WRITERS} writers make {_WRITERS * edits} edits in one document, {way}",
            _account(lost, refused),
            "; ".join(f"{name} {_account(*each)}" for name, each in counts.items()),
            target="0; 0",
            met=not lost + refused,
        )


def _account(lost: int, refused: int) -> str:
    return f"{lost} lost, {refused} refused"


def _latency(rig: Rig, kind: type[Toolset]) -> dict[str, list[float]]:
    """The seconds of each call, by tool. The first turn only warms up."""
    names = [f"note{n}" for n in range(rig.scaled(_DOCUMENTS, least=2))]
    times = defaultdict[str, list[float]](list)
    with rig.scratch() as home, contextlib.ExitStack() as stack:
        tools = kind(stack, rig, home)
        for number, name in enumerate(names):
            tools.create(name, f"{corpus.text(number).decode()}Turn 0.\n")
        for turn in range(rig.repeats + 1):
            for name in names:
                start = tools.clock()
                text = tools.read(name)
                times["read"].append(tools.clock() - start)
                agree("what was read", f"Turn {turn}." in text)
            for name in names:
                start = tools.clock()
                tools.edit(name, f"Turn {turn}.", f"Turn {turn + 1}.")
                times["edit"].append(tools.clock() - start)
    return {tool: seconds[len(names) :] for tool, seconds in times.items()}


def together(rig: Rig, kind: type[Toolset], edits: int) -> tuple[int, int]:
    """Gives how many acknowledged edits are missing at the end, and how many were refused."""
    one_reader = threading.Lock()
    with rig.scratch() as home, contextlib.ExitStack() as stack:
        first = kind(stack, rig, home)
        first.create("board", "".join(f"{_heading(n)}\n\n" for n in range(_WRITERS)))

        def join(_: int) -> Toolset:
            tools = kind(stack, rig, home)
            with one_reader:
                agree("each writer has the document", _heading(0) in tools.read("board"))
            return tools

        with ThreadPoolExecutor(_WRITERS) as pool:
            writers = [first, *pool.map(join, range(1, _WRITERS))]
            written = pool.map(partial(_write, edits=edits), writers, range(_WRITERS))
            lines = [line for each in written for line in each]
        time.sleep(_QUIET_SECONDS)
        final = first.read("board")
    return sum(line not in final for line in lines), _WRITERS * edits - len(lines)


def _heading(writer: int) -> str:
    return f"## Notes of writer {writer}"


def _write(tools: Toolset, writer: int, edits: int) -> Sequence[str]:
    """Adds lines under the writer's own heading, with no retry, and gives the acknowledged ones.

    No edit touches a heading or needs an earlier edit, so each is correct whenever it comes.
    """
    acknowledged = []
    for number in range(edits):
        line = f"- Fact {number} of {writer}."
        with contextlib.suppress(ToolFailed):
            tools.edit("board", _heading(writer), f"{_heading(writer)}\n{line}")
            acknowledged.append(line)
    return acknowledged
