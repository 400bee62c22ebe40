"""Whether the lines of a work session are about a repository: surely, perhaps, or not.

A line's score is that of its own words, and a bounded share from the lines around it. The bound
lets a session carry a line that could be from any project, and not one that speaks against it.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from kbfs.distill.topic import Topic
from kbfs.distill.vocabulary import Fit, Vocabulary

# These were chosen on the tuning part of `make memory`.
_SURE, _SURE_IF_STRICT, _DOUBTFUL = 2.5, 6.0, -1.0
_SURE_IF_SPARSE = 1.8  # a repository with almost no text has little to score with
_REACH = 8  # lines on each side
_LOUDEST = 5.0  # the most that one neighbour counts for, either way
_SHARE = 2.5  # of the neighbours' mean
_MOST_FOR, _MOST_AGAINST = 2.2, -6.0
_LEAD = 0.5  # by which one checkout must fit better than another


class Verdict(NamedTuple):
    level: Literal["sure", "doubtful", "foreign"]
    why: str


class Relevance:
    def __init__(
        self,
        vocabulary: Vocabulary,
        others: Mapping[str, Vocabulary] | None = None,
        *,
        strict: bool = False,
    ) -> None:
        """`others` are the user's other checkouts, by the names that a reason may call them."""
        self.vocabulary = vocabulary
        self._others = others or {}
        self._strict = strict
        usual = _SURE_IF_SPARSE if vocabulary.is_sparse else _SURE
        self._sure = _SURE_IF_STRICT if strict else usual

    def judge(self, topics: Sequence[Topic]) -> list[Verdict]:
        """`topics` are those of one session, in their order."""
        rivals = {name: _scored(other, topics) for name, other in self._others.items()}
        verdicts = []
        for at, (score, fit) in enumerate(_scored(self.vocabulary, topics)):
            scores = {name: scored[at][0] for name, scored in rivals.items()}
            verdicts.append(self._verdict(score, fit, scores))
        return verdicts

    def _verdict(self, score: float, fit: Fit, rivals: dict[str, float]) -> Verdict:
        why = f"it scores {fit.score:.1f}, and {score:.1f} with its session; {fit.why}"
        if (score < _DOUBTFUL or fit.is_unrelated) and not fit.names_a_part:
            return Verdict("foreign", why)
        if rivals:
            name = max(rivals, key=rivals.__getitem__)
            if rivals[name] >= max(score + _LEAD, _SURE):
                return Verdict("foreign", f"it fits {name} better")
            if rivals[name] > score - _LEAD:
                # A checkout's name may be a client's, so a line that is shown does not give it.
                return Verdict("doubtful", f"another checkout fits it as well; {why}")
        # A session carries no line that says nothing for itself, and generic words need a session.
        has_both = fit.score > 0 and (score > fit.score or not fit.is_generic)
        is_sure = (score >= self._sure and has_both) or (fit.names_a_part and not self._strict)
        return Verdict("sure" if is_sure else "doubtful", why)


def _scored(vocabulary: Vocabulary, topics: Sequence[Topic]) -> list[tuple[float, Fit]]:
    """Each line's score with its neighbours, and how it fits alone."""
    fits = [vocabulary.fit(topic) for topic in topics]
    votes = [max(-_LOUDEST, min(fit.score, _LOUDEST)) for fit in fits]
    scored = []
    for at, fit in enumerate(fits):
        near = votes[max(at - _REACH, 0) : at] + votes[at + 1 : at + 1 + _REACH]
        # Dividing by one more makes a single neighbour count for less than many that agree.
        mean = sum(near) / (sum(map(bool, near)) + 1)
        scored.append((fit.score + max(_MOST_AGAINST, min(_SHARE * mean, _MOST_FOR)), fit))
    return scored
