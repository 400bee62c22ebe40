"""Measures how long the upgrade of a released store holds up a released mount's saves."""

import json
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from tools import release
from tools.bench import corpus
from tools.bench.rig import Rig, timed, wait_for
from tools.bench.table import Row, agree, duration

_MARGIN = 100  # the saves before the upgrade, and those after it
_FORMAT = "select max(version) from kbfs.migrations"


def upgrade(rig: Rig) -> Iterator[Row]:
    count, stop, times = rig.scaled(200_000), threading.Event(), list[float]()

    def keep_saving(file: Path) -> None:
        while not stop.is_set():
            times.append(timed(file.write_bytes, corpus.text(count + len(times))))

    with rig.scratch() as folder, rig.beside(folder, str(release.install().command)) as old:
        base = old.base(rig.tree(count))
        before = old.sql(_FORMAT)
        with old.mount(base) as mounted, ThreadPoolExecutor(1) as pool:
            saving = pool.submit(keep_saving, mounted.folder / corpus.path(0))
            try:
                wait_for(lambda: saving.done() or len(times) > _MARGIN)
                command = [rig.command, "base", "list"]
                whole = timed(lambda: subprocess.check_output(command, env=old.environment))
                enough = len(times) + _MARGIN
                wait_for(lambda: saving.done() or len(times) > enough)
            finally:
                stop.set()
            saving.result()
        versions = json.loads(old.kbfs("log", f"{base}/{corpus.path(0)}", "--json"))
        agree("the saves", versions[-1]["version"], 1 + len(times))
        work = f"The longest save during an upgrade of {count:,}"
        formats = f"format {before} to {old.sql(_FORMAT)}"
    beside = f"the median {duration(median(times))}; the command, {formats}, {duration(whole)}"
    yield Row(work, duration(max(times)), beside, target="< 5 s", met=max(times) < 5)
