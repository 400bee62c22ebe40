"""The steps that every piece of text passes on its way to the target."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from kbfs.distill import grammar, inline, progress
from kbfs.distill.dates import split_date
from kbfs.distill.frames import Frame, frames_of, is_set_aside, says_done
from kbfs.distill.notes import NoteLine, WorkSession
from kbfs.distill.people import People, is_tagged
from kbfs.distill.redaction import redact
from kbfs.distill.relevance import Relevance, Verdict
from kbfs.distill.topic import topic_of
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


class _Wording(NamedTuple):
    """A line before its redaction, and the lead-in that was taken from it."""

    line: str
    lead_in: str = ""
    is_done: bool = True  # or only perhaps
    mark: str = ""  # that goes before it, to say that it is done


class Passed(NamedTuple):
    """A line as it would be written."""

    line: str
    heading: str
    why: str  # it is relevant, or may be
    place: str
    is_redacted: bool
    is_doubtful: bool
    is_done: bool = True  # or its words leave open whether it is


class Dropped(NamedTuple):
    line: str
    reason: str  # one of STEPS
    detail: str
    place: str


class Section(NamedTuple):
    heading: str
    lines: list[str]


class Distilled(NamedTuple):
    passed: list[Passed]
    dropped: list[Dropped]
    replaced: list[Dropped]  # headings

    @property
    def sure(self) -> list[Passed]:
        return [each for each in self.passed if not each.is_doubtful]

    @property
    def doubtful(self) -> list[Passed]:
        return [each for each in self.passed if each.is_doubtful]

    @property
    def kept(self) -> list[str]:
        return [each.line for each in self.sure]

    @property
    def sections(self) -> list[Section]:
        """What is to be written, which no doubtful line is."""
        groups = itertools.groupby(self.sure, lambda each: each.heading)
        return [Section(title, [each.line for each in group]) for title, group in groups]

    def accepting(self, is_wanted: Callable[[str], bool]) -> "Distilled":
        """With no more doubt about the lines that a person wants."""
        passed = [
            each._replace(is_doubtful=False) if each.is_doubtful and is_wanted(each.line) else each
            for each in self.passed
        ]
        return self._replace(passed=passed)

    def declining(self, is_declined: Callable[[str], bool]) -> "Distilled":
        """With the doubtful lines dropped that a person did not want."""
        gone = [each for each in self.doubtful if is_declined(each.line)]
        dropped = [Dropped(x.line, "relevance", "you declined it before", x.place) for x in gone]
        passed = [each for each in self.passed if not (each.is_doubtful and is_declined(each.line))]
        return self._replace(passed=passed, dropped=self.dropped + dropped)


class Funnel:
    def __init__(
        self,
        sessions: Sequence[WorkSession],
        relevance: Relevance,
        deny: Iterable[str],
        *,
        any_tense: bool = False,
    ) -> None:
        self._any_tense = any_tense
        self._sessions = sessions
        self._relevance = relevance
        self._vocabulary = relevance.vocabulary
        self._deny = Terms(deny)
        self._people = People(_texts(sessions))  # of every session, in the period or not

    def run(self, since: date | None = None) -> Distilled:
        passed: list[Passed] = []
        dropped, replaced = [], []
        for session in self._sessions:
            title = self._title(session.title)
            clean = "" if isinstance(title, Objection) else inline.inert(redact(title))
            before = len(passed)
            for (text, place, *_), outcome in zip(
                session.lines, self._outcomes(session, since), strict=True
            ):
                if isinstance(outcome, Objection):
                    dropped.append(Dropped(inline.visible(text), *outcome, place))
                    continue
                (line, lead_in, is_done, mark), (level, why) = outcome
                why = why if is_done else f"it does not say plainly that the work was done; {why}"
                is_doubtful = level == "doubtful" or not is_done
                masked = redact(line, after=lead_in)
                shown = mark + inline.inert(masked), heading(session.day, clean)
                passed.append(Passed(*shown, why, place, masked != line, is_doubtful, is_done))
            if isinstance(title, Objection) and len(passed) > before:
                replaced.append(Dropped(inline.visible(session.title), *title, session.place))
        return Distilled(passed, dropped, replaced)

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

    def _outcomes(
        self, session: WorkSession, since: date | None
    ) -> Iterator[tuple[_Wording, Verdict] | Objection]:
        """For each line of a session, its text and how relevant it is, or why it is dropped."""
        if since and session.day and session.day < since:
            yield from [Objection("period", f"from {session.day}")] * len(session.lines)
            return
        screened = [*self._screened(session)]
        # A reason names some words of its line, which must not be those of a secret.
        texts = [redact(_whole(text)) for text in screened if isinstance(text, str)]
        title = "" if self.private(session.title) else redact(_title_text(session.title))
        verbless = map(grammar.without_opening_verbs, map(progress.without_main_verb, texts))
        topics = map(topic_of, [title, *verbless])
        verdicts = iter(self._relevance.judge([*topics])[1:])
        frames = frames_of(_title_text(session.title), session.lines)
        for text, frame in zip(screened, frames, strict=True):
            if isinstance(text, Objection):
                yield text
            elif (verdict := next(verdicts)).level == "foreign":
                yield Objection("relevance", verdict.why)
            else:
                line = self._as_done(text, frame)
                yield line if isinstance(line, Objection) else (line, verdict)

    def _screened(self, session: WorkSession) -> Iterator[str | Objection]:
        """The lines after the first two steps. What is nested under a private one goes with it."""
        above: tuple[int, Objection] | None = None  # a private bullet, and its depth
        for (text, _, depth, *_), objection in zip(
            session.lines, self._objections(session.lines), strict=True
        ):
            if above and depth > above[0]:
                yield above[1]._replace(detail="it is part of a line that was dropped")
                continue
            above = (depth, objection) if objection and depth else None
            yield objection or _TIME.sub("", _DONE_BOX.sub("", inline.visible(text)))

    def _objections(self, lines: Sequence[NoteLine]) -> list[Objection | None]:
        """A term that was wrapped from one line onto the next drops them both."""
        found = [self.private(line.text) for line in lines]
        for at, (one, other) in enumerate(itertools.pairwise(lines)):
            if other.may_continue and not found[at] and not found[at + 1]:
                found[at] = found[at + 1] = self.private(f"{one.text} {other.text}")
        return found

    def _as_done(self, text: str, frame: Frame) -> _Wording | Objection:
        whole = _whole(text)
        if is_set_aside(whole):  # without its label, it would say the opposite
            return _Wording(whole, is_done=False)
        lead_in, rest = inline.split_lead_in(text)
        is_sentence = grammar.is_past(whole)
        if is_sentence and (" " in lead_in or not grammar.is_past(rest)):
            return _Wording(whole)
        is_plan = grammar.is_plan_label(lead_in) or text.startswith("[ ]")
        if is_plan or not (grammar.is_record(rest or whole) or grammar.is_past(rest)):
            return Objection("grammar", "it is a plan or a question")
        is_done = self._any_tense or grammar.is_past(rest)
        found = "done" if is_done else progress.progress(rest or whole, frame)
        if found == "no":
            # The work may be named before the colon: "Migration of the parser: three modules".
            is_a_phrase = lead_in.count(" ") > 1 and frame != "plan"
            if is_a_phrase and progress.progress(lead_in, "") != "no":
                return _Wording(whole, is_done=False)
            return Objection("grammar", "nothing in it says that work was done")
        is_done = found != "perhaps"
        mark = progress.mark_for(rest or whole) if found == "marked" else ""
        if not rest:
            return _Wording(whole, "", is_done, mark)
        if found == "marked" and says_done(lead_in):  # the mark takes its place
            return _Wording(rest, f"{lead_in}: ", is_done, mark)
        # A lead-in may be anything, so it stays only if it says which part was worked on.
        if not self._vocabulary.objection_to_heading(lead_in):
            return _Wording(f"{lead_in}: {rest}", "", is_done, mark)
        # An order after a lead-in such as "Note:" may not have been carried out.
        return _Wording(rest, f"{lead_in}: ", is_done=found == "done")

    def _title(self, text: str) -> str | Objection:
        """A title needs no verb. Each of its parts must be relevant, since one that sums up a
        mixed session names the rest too: "Parser fixes and a job interview"."""
        if objection := self.private(text):
            return objection
        title = _title_text(text)
        for part in filter(str.strip, _CLAUSE.split(title)):
            if why := self._vocabulary.objection_to_heading(redact(part)):
                return Objection("relevance", why if part == title else "a part of it is off topic")
        if grammar.is_plan_label(title):
            return Objection("grammar", "it announces a plan")
        return title


def heading(day: date | None, title: str = "") -> str:
    return f"{day}: {title or _NEUTRAL}" if day else title or _NEUTRAL


def _whole(text: str) -> str:
    return _WRAPPED_BULLET.sub("", inline.plain(text))


def _title_text(text: str) -> str:
    return split_date(inline.plain(inline.visible(text)))[1]


def _texts(sessions: Iterable[WorkSession]) -> Iterator[str]:
    for session in sessions:
        yield session.title
        yield from session.asides
        yield from (line.text for line in session.lines)
