"""Runs the same work with the checkout's kbfs and an earlier commit's, and compares them."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator

from tools.bench.rig import Rig
from tools.bench.table import Row, compare
from tools.release import Installed

Work = Callable[[Rig], Iterator[Row]]

_AT_MOST = 1.1


def rows(rig: Rig, installed: Installed, work: Work) -> Generator[Row, None, None]:
    """The two take turns, one repeat at a time, so that a slow spell of the machine hits both."""
    name = installed.commit[:7]
    rounds, rig = rig.repeats, rig.once()
    with rig.beside(rig.folder / name, str(installed.command)) as other:
        results: dict[Rig, dict[str, list[Row]]] = {
            each: defaultdict(list) for each in (rig, other)
        }
        for number in range(rounds):
            for each in (other, rig) if number % 2 else (rig, other):
                each.settle()
                # A work may set one measurement beside several peers, in rows of one name.
                for title, row in {row.work: row for row in work(each)}.items():
                    results[each][title].append(row)
        for title, ours in results[rig].items():
            yield _side_by_side(ours, results[other][title], name)


def _side_by_side(ours: list[Row], theirs: list[Row], name: str) -> Row:
    """Times are pooled over the rounds. Any other figure is that of the last round."""
    if not (ours[-1].samples and theirs[-1].samples):
        return Row(ours[-1].work, ours[-1].kbfs, f"{name} {theirs[-1].kbfs}")
    now, then = ([seconds for row in each for seconds in row.samples] for each in (ours, theirs))
    return compare(ours[-1].work, now, {name: then}, _AT_MOST)
