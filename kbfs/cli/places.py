"""The places that `kbfs grep` and `kbfs search` are told to look in."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from kbfs.cli.common import REF, current_mount
from kbfs.frontends.daemon import client, places
from kbfs.model.names import Ref


class Where(NamedTuple):
    """One place."""

    run: places.Served | None  # that answers for it, or None for the store
    ref: Ref
    prefix: str = ""  # for the paths found there: its base, if the others are in another


def locate(arguments: Sequence[str]) -> list[Where]:
    """With no argument inside a run, that is the current folder, or else all of the run's bases."""
    run = current_mount()
    if not arguments and run is None:
        raise click.UsageError("Name a place to search, as BASE[/FOLDER].")
    if run and not arguments:
        arguments = [str(Path.cwd() if Path.cwd().is_relative_to(run.path) else run.path)]
    found = [where for each in arguments for where in _locate(each, run)]
    if len({where.ref.base for where in found}) == 1 and not any(each.prefix for each in found):
        return found
    return [where._replace(prefix=f"{where.ref.base}/") for where in found]


def _locate(argument: str, run: places.Served | None) -> list[Where]:
    """No base is named ".", ".." or "", so those begin a path on this machine. Inside a run, so
    does a name in the current folder. Only outside the run's folder does a base's name win."""
    first = argument.partition("/")[0]
    is_path = first in ("", ".", "..") or (
        run
        and os.path.lexists(first)
        and (run.path in Path.cwd().parents or not (run.path / first).exists())
    )
    if not is_path:
        return [Where(run, REF(argument))]
    path = Path(os.path.realpath(argument))
    run = places.around(path)
    if run is None:
        raise click.UsageError(f'"{argument}" is not in a mounted base; write it as BASE[/FOLDER].')
    if path == run.path:
        return [Where(run, REF(base), f"{base}/") for base in client.ask(run, "bases")["bases"]]
    return [Where(run, REF(str(path.relative_to(run.path))))]
