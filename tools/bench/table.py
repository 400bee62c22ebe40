"""Results, and how they are printed."""

from collections.abc import Mapping, Sequence
from statistics import median, quantiles
from typing import NamedTuple

HEADER = "| Work | kbfs | Beside it | Ratio | Target | Met |\n|---|---|---|---|---|---|"


class Row(NamedTuple):
    work: str
    kbfs: str
    peers: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None
    samples: Sequence[float] = ()  # the seconds of which `kbfs` is the median

    def __str__(self) -> str:
        met = {True: "yes", False: "**no**", None: ""}[self.met]
        return f"| {' | '.join((*self[:5], met))} |"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def p99(samples: Sequence[float]) -> float:
    return quantiles([*samples] * 2, n=100, method="inclusive")[98]


def compare(
    work: str, ours: Sequence[float], peers: Mapping[str, Sequence[float]], at_most: float | None
) -> Row:
    """Medians of seconds. The ratio is to the first peer."""
    ratio = median(ours) / median(next(iter(peers.values())))
    return Row(
        work,
        duration(median(ours)),
        "; ".join(f"{name} {duration(median(times))}" for name, times in peers.items()),
        f"{ratio:.2f}",
        "" if at_most is None else f"≤ {at_most:g}",
        None if at_most is None else ratio <= at_most,
        ours,
    )


def megabytes(work: str, amount: float, under: float | None) -> Row:
    if under is None:
        return Row(work, f"{amount:.0f} MB")
    return Row(work, f"{amount:.0f} MB", target=f"< {under:g} MB", met=amount < under)


def agree(what: str, *answers: object) -> None:
    if not answers[0] or any(answer != answers[0] for answer in answers):
        raise AssertionError(f"the answers differ, or are empty: {what}")
