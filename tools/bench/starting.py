"""What starting a process costs an agent: a whole turn, and the commands inside one."""

import compileall
import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import kbfs
from tools import release
from tools.bench import corpus, reading
from tools.bench.rig import Rig
from tools.bench.table import Row, agree, compare

_DOCUMENTS = 100
RELEASE = "0.2.0"
_BARE = "python -c pass"
_CLICK = "python -c 'import click'"


def start(rig: Rig) -> Iterator[Row]:
    # An installed kbfs has its bytecode, and a checkout's may be out of date.
    compileall.compile_dir(Path(kbfs.__file__).parent, quiet=1)
    yield from _turns(rig)
    yield from _commands(rig)


def _turns(rig: Rig) -> Iterator[Row]:
    installed, rng = release.install(RELEASE), random.Random(1)
    turns, runs = defaultdict[Rig, list[float]](list), defaultdict[Rig, list[float]](list)
    with rig.beside(rig.folder / installed.commit[:7], str(installed.command)) as old:
        bases = {each: each.base(each.tree(_DOCUMENTS)) for each in (rig, old)}
        for _ in range(3 * rig.repeats):
            for each, base in bases.items():
                each.clear_cache()
                began = time.perf_counter()
                with each.mount(base) as mounted:
                    reading.work(mounted.folder, _DOCUMENTS, rng)
                turns[each].append(time.perf_counter() - began)
                with each.scratch() as at:
                    began = time.perf_counter()
                    each.kbfs("run", base, "--at", at, "--", "true")
                    runs[each].append(time.perf_counter() - began)
    work = "A turn by the CLI: mount, read 20, edit 5, unmount"
    yield compare(work, turns[rig], {RELEASE: turns[old]}, 0.5)
    yield compare("`kbfs run -- true`", runs[rig], {RELEASE: runs[old]}, None)


def _commands(rig: Rig) -> Iterator[Row]:
    ours = {
        "`kbfs status`": [rig.command, "status", "."],
        "`kbfs status --new`": [rig.command, "status", ".", "--new"],
        "The hook": [rig.command, "hook"],
        f"`kbfs grep` of {_DOCUMENTS} documents": [rig.command, "grep", corpus.NEEDLE],
    }
    peers = {_BARE: [sys.executable, "-c", "pass"], _CLICK: [sys.executable, "-c", "import click"]}
    times = defaultdict[str, list[float]](list)
    with rig.mount(rig.base(rig.tree(_DOCUMENTS))) as mounted:
        event = json.dumps({"hook_event_name": "PostToolUse", "cwd": str(mounted.folder)})
        for _ in range(10 * rig.repeats):
            for name, command in (ours | peers).items():
                began = time.perf_counter()
                done = subprocess.run(
                    command,
                    input=event.encode(),
                    cwd=mounted.folder,
                    env=rig.environment,
                    capture_output=True,
                    check=True,
                )
                times[name].append(time.perf_counter() - began)
                agree(f"{name} has no complaint", not done.stderr)
    for name in ours:
        beside = {f"`{peer}`": times[peer] for peer in peers}
        yield compare(f"{name}, inside a run", times[name], beside, 4)
