"""Applies a base's rules in a run, and remembers what they refused. Only the run is told."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from kbfs.core.errors import Blocked
from kbfs.core.nodes import Place
from kbfs.store import guard
from kbfs.store.writer import Writer
from kbfs.workspace.view import View


class Denials:
    def __init__(self, writer: Writer, view: View) -> None:
        self.notes: dict[Place, str] = {}
        self._writer = writer
        self._view = view
        self._attempts: Counter[Place] = Counter()
        self._staying: set[Place] = set()
        self._last: Blocked | None = None

    def check_name(self, place: Place) -> None:
        with self.noting(place):
            guard.check_name(self._writer.rules, place.name)

    @contextlib.contextmanager
    def noting(self, place: Place, *, stays: bool = False) -> Iterator[None]:
        """A note that `stays` is not cleared by the next commit, which lacks those bytes."""
        try:
            yield
        except Blocked as error:
            self.note(place, error)
            self._staying.update([place] * stays)
            raise

    def note(self, place: Place, error: Blocked) -> None:
        if error is self._last:  # it has passed two who note it
            return
        self._last = error
        self._attempts[place] += 1
        again = f" (attempt {self._attempts[place]})" * (self._attempts[place] > 1)
        # A name that is refused may itself be the secret.
        shown = place if error.line else place._replace(name="")
        what = f"{self._writer.base.name}/{self._view.path(shown)}"
        self.notes[place] = (
            f"The base's rules refused {'a write to' if error.line else 'something new in'} "
            f"{what}{again}: {error.reason}. It was not stored; take that out, and try again."
        )

    def stored(self, place: Place) -> None:
        if place not in self._staying:
            self.notes.pop(place, None)
