"""Messages about a run that the store does not log, such as writes that were not stored."""

from typing import ClassVar

from kbfs.model.memory import Kinds


class Notices:
    """Sentences for the agent and the report. A later one replaces an earlier on its subject."""

    REMEMBERED: ClassVar[Kinds] = {"sentences": dict[str, str], "unstored": dict[str, None]}

    def __init__(self) -> None:
        self.sentences: dict[str, str] = {}
        self.unstored: dict[str, None] = {}  # BASE/PATH of each write that was not stored
        self.overwrites: set[int] = set()  # the conflicts that were logged with no refusal

    def say(self, subject: str, sentence: str) -> None:
        self.sentences[subject] = sentence

    def not_stored(self, ref: str, sentence: str) -> None:
        self.unstored[ref] = None
        self.say(ref, sentence)

    def stored(self, ref: str) -> None:
        """Withdraws what `not_stored` said."""
        if ref in self.unstored:
            del self.unstored[ref], self.sentences[ref]
