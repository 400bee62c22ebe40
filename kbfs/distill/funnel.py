"""The steps that every piece of text passes on its way to the target."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from kbfs.distill import grammar, inline
from kbfs.distill.dates import split_date
from kbfs.distill.notes import WorkSession
from kbfs.distill.people import People, is_tagged
from kbfs.distill.redaction import redact
from kbfs.distill.vocabulary import Vocabulary
from kbfs.text.terms import Terms

STEPS = ("period", "people", "deny-list", "relevance", "grammar")
_NEUTRAL = "Work session"
_DONE_BOX = re.compile(r"^\[[xX]\] ")
_TIME = re.compile(r"^[\[(]?\d{1,2}[:h]\d\d(?: ?[aApP][mM])?[\])]?:? (?:[-\u2013\u2014] )?")
_WRAPPED_BULLET = re.compile(r"^\**[-*+] ")  # as in <b>- Fixed it</b>
_CLAUSE = re.compile(r"[,;:&+|(]| (?:and|then|plus|after|before|e|depois|[-/\u2013\u2014]) ")


class Objection(NamedTuple):
    step: str
    detail: str


class Passed(NamedTuple):
    text: str
    why: str  # it is relevant


class Dropped(NamedTuple):
    line: str
    reason: str  # one of STEPS
    detail: str
    place: str


class Section(NamedTuple):
    heading: str
    lines: list[str]


class Distilled(NamedTuple):
    sections: list[Section]
    dropped: list[Dropped]
    replaced: list[Dropped]  # headings
    redacted: int
    reasons: list[tuple[str, str, str]]  # of each kept line: its place, why, and its text

    @property
    def kept(self) -> list[str]:
        return [line for section in self.sections for line in section.lines]


class Funnel:
    def __init__(
        self,
        sessions: Sequence[WorkSession],
        vocabulary: Vocabulary,
        deny: Iterable[str],
        *,
        any_tense: bool = False,
    ) -> None:
        self._any_tense = any_tense
        self._sessions = sessions
        self._vocabulary = vocabulary
        self._deny = Terms(deny)
        self._people = People(_texts(sessions))  # of every session, in the period or not

    def run(self, since: date | None = None) -> Distilled:
        sections, dropped, replaced, redacted, reasons = [], [], [], 0, []
        for session in self._sessions:
            is_old = since and session.day and session.day < since
            kept = []
            above: tuple[int, Objection] | None = None  # a private bullet, and its depth
            for text, place, depth in session.lines:
                verdict = Objection("period", f"from {session.day}") if is_old else self._line(text)
                if above and depth > above[0]:
                    verdict = above[1]._replace(detail="it is part of a line that was dropped")
                elif isinstance(verdict, Objection) and verdict.step in ("people", "deny-list"):
                    above = (depth, verdict) if depth else None
                else:
                    above = None
                if isinstance(verdict, Objection):
                    dropped.append(Dropped(inline.visible(text), *verdict, place))
                else:
                    masked = redact(verdict.text)
                    redacted += masked != verdict.text
                    kept.append(inline.inert(masked))
                    reasons.append((place, verdict.why, kept[-1]))
            if kept:
                title = self._title(session.title)
                if isinstance(title, Objection):
                    replaced.append(Dropped(inline.visible(session.title), *title, session.place))
                    title = ""
                sections.append(Section(heading(session.day, inline.inert(redact(title))), kept))
        return Distilled(sections, dropped, replaced, redacted, reasons)

    def private(self, text: str) -> Objection | None:
        """The first two steps, which what the target already holds passes again."""
        readings = sorted(inline.readings(inline.visible(text)))
        if any(map(is_tagged, readings)):
            return Objection("people", "it is tagged with a person")
        for reading in readings:
            if name := self._people.named_in(reading):
                return Objection("people", f"it names {name}")
        for reading in readings:
            if term := self._deny.first(reading):
                return Objection("deny-list", f'it has the denied term "{term}"')
        return None

    def _line(self, text: str) -> Passed | Objection:
        if objection := self.private(text):
            return objection
        text = _TIME.sub("", _DONE_BOX.sub("", inline.visible(text)))
        whole = _WRAPPED_BULLET.sub("", inline.plain(text))
        # A kept line's reason names some of its words, which must not be those of a secret.
        is_relevant, why = self._vocabulary.judge(redact(whole))
        if not is_relevant:
            return Objection("relevance", why)
        lead_in, rest = inline.split_lead_in(text)
        is_sentence = grammar.is_past(whole)
        if is_sentence and (" " in lead_in or not grammar.is_past(rest)):
            return Passed(whole, why)
        is_plan = grammar.is_plan_label(lead_in) or text.startswith("[ ]")
        if self._any_tense:
            if is_plan or not grammar.is_record(rest or whole):
                return Objection("grammar", "it is a plan or a question")
        elif is_plan or not grammar.is_past(rest):
            opening = " ".join((whole if is_plan else rest or whole).split()[:2])[:40]
            return Objection("grammar", f'it opens with "{opening}", not with a verb in the past')
        if not rest:
            return Passed(whole, why)
        # A lead-in may be anything, so it stays only if it says which part was worked on.
        is_a_part = not self._vocabulary.objection(lead_in, is_heading=True)
        return Passed(f"{lead_in}: {rest}" if is_a_part else rest, why)

    def _title(self, text: str) -> str | Objection:
        """A title needs no verb. Each of its parts must be relevant, since one that sums up a
        mixed session names the rest too: "Parser fixes and a job interview"."""
        if objection := self.private(text):
            return objection
        title = split_date(inline.plain(inline.visible(text)))[1]
        for part in filter(str.strip, _CLAUSE.split(title)):
            if why := self._vocabulary.objection(redact(part), is_heading=True):
                return Objection("relevance", why if part == title else "a part of it is off topic")
        if grammar.is_plan_label(title):
            return Objection("grammar", "it announces a plan")
        return title


def heading(day: date | None, title: str = "") -> str:
    return f"{day}: {title or _NEUTRAL}" if day else title or _NEUTRAL


def _texts(sessions: Iterable[WorkSession]) -> Iterator[str]:
    for session in sessions:
        yield session.title
        yield from session.asides
        yield from (line.text for line in session.lines)
