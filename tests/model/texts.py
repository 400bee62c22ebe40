"""Random edits of one text by a run and by others, checked in both directions: nothing of theirs is
taken back without a refusal or an open conflict, and no conflict stays open without a cause.

The model gives each line an identity, which kbfs cannot see. So it demands a result only where the
text alone tells: it makes no claim, say, about a copy of a line that both sides have added.
"""

import random
import string
from dataclasses import dataclass, field
from typing import NamedTuple

REPEATED = ["", "", "- todo", "---"]


class Line(NamedTuple):
    id: int
    text: str

    @property
    def is_unique(self):
        return self.text not in REPEATED


class Edit(NamedTuple):
    kind: str
    lines: list  # the result
    added: Line | None
    touched: Line | None  # the line that was changed, removed or moved


@dataclass
class Refusal:
    conflict: int
    added: Line | None
    is_redone: bool = False


@dataclass
class Sequence:
    """One document's life in a run. `subject` is the way in, and `store` the outside world."""

    subject: object
    path: str
    seed: int
    refusals: list = field(default_factory=list)
    theirs: set = field(default_factory=set)  # the lines that others added or moved
    removed: set = field(default_factory=set)  # by others
    own: list = field(default_factory=list)  # for each of the run's saves, the lines it touched
    read: list = field(default_factory=list)  # each version that the run has had, with len(own)
    has_moves: bool = False
    is_traceless: bool = False  # some change of theirs left no new line
    may_have_overruled: bool = False
    log: list = field(default_factory=list)

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.stored = [self.new_line() for _ in range(self.random.randrange(1, 9))]

    def new_line(self, *, unique=False):
        is_unique = unique or self.random.random() < 0.65
        text = "".join(self.random.sample(string.ascii_letters, 8))
        return Line(
            self.random.getrandbits(60), text if is_unique else self.random.choice(REPEATED)
        )

    def edit(self, lines):
        kind = (
            self.random.choice(["add", "add", "add", "change", "remove", "move"])
            if lines
            else "add"
        )
        lines, added, touched = list(lines), None, None
        at = self.random.randrange(len(lines) + (kind == "add"))
        if kind != "add":
            touched = lines.pop(at)
        if kind == "move":
            lines.insert(self.random.randrange(len(lines) + 1), touched)
        elif kind != "remove":
            lines.insert(at, added := self.new_line())
        return Edit(kind, lines, added, touched)

    def play(self):
        try:
            self.take_steps()
        except AssertionError as error:
            error.add_note("\n".join(map(str, [f"seed {self.seed}", *self.log])))
            raise

    def take_steps(self):
        self.look()
        for _ in range(self.random.randrange(3, 9)):
            step = self.random.choices([self.outside, self.look, self.save], [4, 2, 4])[0]
            step()
        self.check_the_log()

    def outside(self):
        edit = self.edit(self.stored)
        self.stored = edit.lines
        self.theirs |= {edit.added, edit.touched if edit.kind == "move" else None} - {None}
        self.removed |= {edit.touched} if edit.kind in ("change", "remove") else set()
        self.has_moves |= edit.kind == "move"
        self.is_traceless |= not (edit.added and edit.added.is_unique)
        self.log.append(("outside", text_of(self.stored)))
        self.subject.put(self.path, text_of(self.stored))

    def look(self):
        """A copy that is not live may still show an older version."""
        is_current = self.subject.read(self.path, text_of(self.stored)) == text_of(self.stored)
        self.log.append(("read", text_of(self.stored) if is_current else "an older version"))
        if is_current:
            self.read.append((self.stored, len(self.own)))
        return is_current

    def save(self):
        if self.random.random() < 0.5:
            self.look()
        source, since = (
            self.read[-1] if self.random.random() < 0.6 else self.random.choice(self.read)
        )
        edit, is_its_only_change = self.edit(source), since == len(self.own)
        refusal = self.offer(edit, source, since, overlaps=self.random.random() < 0.15)
        if refusal and edit.kind == "add" and edit.added.is_unique and self.random.random() < 0.7:
            assert self.look()
            lines = list(self.stored)
            lines.insert(self.random.randrange(len(lines) + 1), edit.added)
            self.offer(edit._replace(lines=lines), self.stored, len(self.own), overlaps=False)
            refusal.is_redone = is_its_only_change

    def offer(self, edit, source, since, *, overlaps):
        """With `overlaps`, others write and another caller reads while the save is under way."""

        def meanwhile():
            self.outside()
            self.subject.touch(self.path)

        before = self.subject.conflicts(self.path)
        how = self.random.choice(["in place", "rename"])
        self.log.append(("save", how, overlaps, text_of(edit.lines)))
        self.subject.save(self.path, text_of(edit.lines), how, meanwhile if overlaps else None)
        after, now = self.subject.conflicts(self.path), self.subject.stored(self.path)
        self.log.append(("result", now, after))
        touched = {edit.added, edit.touched}.union(*self.own[since:]) - {None}
        if now != text_of(edit.lines):
            assert now == text_of(self.stored), "a refusal changed the document"
            assert not self.must_land(edit, source), "a correct save was refused"
            if after == before and text_of(edit.lines) == text_of(source):
                return None  # a copy does not save a file whose bytes are as they were
            (conflict,) = after.keys() - before.keys()
            assert after[conflict] == "open"
            self.refusals.append(Refusal(conflict, edit.added))
            return self.refusals[-1]
        if self.takes_back(edit, source, touched):
            assert "overwrote" in after.values(), "a quiet loss"
        self.may_have_overruled |= not self.must_land(edit, source)
        if text_of(edit.lines) != text_of(self.stored):
            # Whatever the save differs in is the run's doing, for saves from earlier versions.
            is_stale = source is not self.stored
            self.own.append(touched | (set(source) ^ set(self.stored) if is_stale else set()))
            self.stored = edit.lines
        self.read.append((self.stored, len(self.own)))
        return None

    def must_land(self, edit, source):
        """After a change that left no trace, a correct save may be refused once."""
        if source is not self.stored or self.is_traceless:
            return False
        if edit.added and not edit.added.is_unique:
            return not self.theirs
        is_theirs = edit.touched and (edit.touched in self.theirs or not edit.touched.is_unique)
        return edit.kind != "move" and not is_theirs

    def takes_back(self, edit, source, touched):
        new, stored = set(edit.lines), set(self.stored)
        # A line that they only moved may as well have been passed by its neighbour.
        written = {line for line in self.theirs if line.is_unique and not self.has_moves}
        back = {line for line in self.removed if line.is_unique and not self.has_moves}
        if written & stored - new:
            return True
        if self.may_have_overruled or not all(line.is_unique for line in touched):
            return False
        if back & new - stored:
            return True
        # Where both sides removed a line, the blank lines around it are nobody's. And once the run
        # has moved a line past a repeated one, the text cannot tell that copy from the others.
        ignored = {""} if touched & self.removed else set()
        ignored |= set(REPEATED) if edit.kind == "move" else set()
        was, now = (
            [line.text for line in lines if line not in touched and line.text not in ignored]
            for lines in (source, self.stored)
        )
        return was != now and text_of(edit.lines) != text_of(self.stored)

    def check_the_log(self):
        states = self.subject.conflicts(self.path)
        ever = {line for lines, _ in self.read for line in lines}
        for refusal in self.refusals:
            state = states.pop(refusal.conflict)
            if refusal.added and refusal.added.is_unique and refusal.added not in ever:
                assert state != "retried", "closed, but never made again"
            elif refusal.is_redone and not self.may_have_overruled:
                assert state == "retried", "open with no cause"
        assert self.may_have_overruled or not states, "logged with no cause"


def text_of(lines):
    return "".join(f"{line.text}\n" for line in lines)
