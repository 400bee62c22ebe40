"""Many small files at once: `git clone` and `tar x` into a mount, against as many saves."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tools.bench import corpus, prose
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare
from tools.bench.writing import write_file

_PACK = """tar -cf ../all.tar * && git init -q && git add . &&
           git -c user.name=bench -c user.email=bench@example.com commit -qm All && git gc -q"""
_SUMS = "find . -name .git -prune -o -type f -exec sha256sum {} +"


def small(rig: Rig) -> Iterator[Row]:
    count = rig.scaled(600, least=20)
    with rig.scratch() as disk:
        _copy_manual(source := disk / "source", count)
        sums = rig.sh(_SUMS, source)[1]
        rig.sh(_PACK, source)
        for name, command in {
            "git clone": f"git clone -q '{source.as_uri()}' .",
            "tar x": f"tar -xf '{disk}/all.tar'",
        }.items():
            ours, peers = [], defaultdict[str, list[float]](list)
            for _ in range(rig.repeats):
                # The base is a new one, as bytes that it has already cost less to store.
                with rig.folder_of(rig.base(rig.tree(100), "unpacked")) as mount:
                    saves = _saves(mount, 1)
                    ours.append(_for_each_file(rig, command, mount / "new"))
                    peers["a durable save"].append(median(saves + _saves(mount, 2)))
                    agree(name, rig.sh(_SUMS, mount / "new")[1], sums)
                with rig.scratch() as folder:
                    peers["disk"].append(_for_each_file(rig, command, folder / "new"))
            yield compare(f"`{name}` of {count} files, for each that it leaves", ours, peers, 1.5)


def _copy_manual(folder: Path, count: int) -> None:
    """Copies the first sources of Linux's manual, with their folders."""
    top = prose.manual(prose.LINUX)
    for file in sorted(top.rglob("*.txt"))[:count]:
        (copy := folder / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def _saves(mount: Path, turn: int) -> list[float]:
    texts = {mount / corpus.path(n): corpus.text(100 * turn + n) for n in range(100)}
    return [timed(write_file, path, text, os.O_TRUNC) for path, text in texts.items()]


def _for_each_file(rig: Rig, command: str, folder: Path) -> float:
    """The seconds that a command takes in a new folder, for each file that it leaves there."""
    folder.mkdir()
    return rig.sh(command, folder)[0] / sum(len(files) for _, _, files in os.walk(folder))
