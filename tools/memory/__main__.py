"""Prints the tables of docs/memory-filter.md."""

import tempfile
from pathlib import Path

import click

from tools.memory import quality, timing

_PARTS = ("tuning", "held_out", "timing")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--mistakes", is_flag=True, help="List the lines that the funnel got wrong.")
def main(parts: tuple[str, ...], mistakes: bool) -> None:
    """Measure `kbfs distill`. Tune on `tuning` alone, or `held_out` stops being that."""
    with tempfile.TemporaryDirectory() as folder:
        root = quality.make_repository(Path(folder))
        for part in parts or _PARTS:
            if part == "timing":
                print(f"\n{timing.HEADER}")
                for row in timing.rows(root):
                    print(row, flush=True)
                continue
            labelled = quality.load(part)
            ours, by_session = quality.scores(labelled, root)
            size = sum(len(session["lines"]) for session in labelled)
            print(f"\n{part}: {size} lines\n\n{quality.HEADER}\n{ours}\n{by_session}")
            if mistakes:
                for line in ours.missed + [each for each in ours.kept if each["label"] != "memory"]:
                    print(f"{line['label']}: {line['text']}")
                for leak in ours.leaks:
                    print(f"leak: {leak}")


main()
