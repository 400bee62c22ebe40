"""Applies a base's deny-list and its rule against secrets, and remembers what they refused. A
denial makes no conflict, so only the run itself is told of it."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

from kbfs.model.errors import Blocked
from kbfs.model.memory import Kinds
from kbfs.model.nodes import Place
from kbfs.run.view import View
from kbfs.store import guard
from kbfs.store.writer import Writer


class Denials:
    """A sentence for each name whose last write the rules refused."""

    REMEMBERED: ClassVar[Kinds] = {"sentences": dict[Place, str], "_attempts": dict[Place, int]}

    def __init__(self, writer: Writer, view: View) -> None:
        self.sentences: dict[Place, str] = {}
        self._writer = writer
        self._view = view
        self._attempts: Counter[Place] = Counter()
        self._staying: set[Place] = set()

    def check_name(self, place: Place) -> None:
        if self._writer.rules:
            with self.noting(place):
                guard.check_name(self._writer.rules, place.name)

    def allows_name(self, place: Place) -> bool:
        """Whether the rules allow a name. A copy meets the same name at every listing, so a denial
        is noted only once."""
        rule = guard.against_name(self._writer.rules, place.name)
        if rule and place not in self.sentences:
            self._note(place, Blocked(rule, None))
        return not rule

    @contextlib.contextmanager
    def noting(self, place: Place, *, stays: bool = False) -> Iterator[None]:
        """Notes a denial that the block raises. The next commit at that name clears the note,
        unless it `stays` because that commit will lack the denied bytes."""
        try:
            yield
        except Blocked as error:
            self._note(place, error)
            self._staying.update([place] * stays)
            raise

    def stored(self, place: Place) -> None:
        if place not in self._staying:
            self.sentences.pop(place, None)

    def _note(self, place: Place, error: Blocked) -> None:
        self._attempts[place] += 1
        again = f" (attempt {self._attempts[place]})" * (self._attempts[place] > 1)
        # A name that is refused may itself be the secret.
        shown = place if error.line else place._replace(name="")
        what = f"{self._writer.base.folder}/{self._view.path(shown)}"
        self.sentences[place] = (
            f"The base's rules refused {'a write to' if error.line else 'something new in'} "
            f"{what}{again}: {error.reason}. It was not stored; take that out, and try again."
        )
