"""Prints the tables of docs/memory-filter.md."""

import tempfile
from pathlib import Path

import click

from tools.memory import quality, real, timing


@click.command()
@click.argument("folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--timing", "times", is_flag=True, help="Time large inputs.")
def main(folders: tuple[Path, ...], times: bool) -> None:
    """Measure `kbfs distill` on folders of real notes, which tools/memory/real.py describes, or
    else on the invented ones. Tune on one folder, and keep another for the figures."""
    for folder in folders:
        print(f"\n{folder.name}\n", *real.tables(folder), sep="\n")
    with tempfile.TemporaryDirectory() as scratch:
        root = quality.make_repository(Path(scratch))
        if times:
            print(f"\n{timing.HEADER}")
            for row in timing.rows(root):
                print(row, flush=True)
        elif not folders:
            print(quality.HEADER)
            print(
                *quality.scores(quality.load("tuning") + quality.load("held_out"), root), sep="\n"
            )


main()
