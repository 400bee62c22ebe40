"""Describes for a person what approving a proposal would do."""

import hashlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

from kbfs.history.pairs import Pair
from kbfs.model.nodes import Content, Node
from kbfs.model.proposals import Proposed
from kbfs.planners.applying import after_step
from kbfs.planners.approval import Forecast, path_of

Fate = Literal["lands", "merged", "clash"]


class Prospect(NamedTuple):
    """What an approval does to one node. For a clash, the pair is what the run had done."""

    node: str
    pair: Pair
    fate: Fate


def prospects(forecast: Forecast) -> list[Prospect]:
    """What an approval does to each node, sorted by path. The paths are those of the base as it is
    now, not those that the run saw."""
    approval, merged, stored = forecast.approval, forecast.merged, forecast.survey.nodes
    changes = {each.node: each for each in forecast.chosen}
    steps = approval.steps.items()
    after = forecast.sized({node: after_step(step, stored.get(node)) for node, step in steps})
    tree_after, found = {**stored, **after}, []
    for node, new in after.items():
        old = stored.get(node)
        old_path, new_path = path_of(old or new, stored.get), path_of(new, tree_after.get)
        pair = (
            Pair(old_path if old else new_path, old, new_path, new)
            if new.live
            else Pair(old_path, old, old_path, None)
        )
        found.append(Prospect(node, pair, "merged" if node in merged else "lands"))
    for node, refusal in approval.refusals.items():
        if change := changes.get(node):
            here = stored.get(node)
            path = path_of(here, stored.get) if here and here.live else refusal.path
            found.append(Prospect(node, as_proposed(change._replace(path=path)), "clash"))
    return sorted(found, key=lambda each: (each.pair.new_path, each.node))


def as_proposed(change: Proposed) -> Pair:
    """A change as its run made it. A side has no content if the proposal records none for it."""

    def side(is_there: object, content: Content | None) -> Node | None:
        hash, size = content or (None, 0)
        mode = 0o644 if change.mode is None else change.mode
        return Node(change.node, None, "", change.kind, 0, size, hash, mode) if is_there else None

    old, new = side(change.origin, change.was), side(change.target, change.content)
    new_path = change.target_path or change.path
    return Pair(change.path if old else new_path, old, new_path, new)


def fingerprint(found: Iterable[Prospect]) -> str:
    """A hash of all that a person is shown of an approval, to detect that it has changed since."""
    facts = [
        (node, fate, old_path, new_path, [n and (n.kind, n.hash, n.mode) for n in (old, new)])
        for node, (old_path, old, new_path, new), fate in found
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
