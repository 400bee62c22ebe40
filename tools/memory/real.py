"""What `kbfs distill` makes of real notes, which stay outside the project.

A part's folder has `repositories/NAME/`, without the notes' own source; `notes/NAME.jsonl`; and
`diaries/*.jsonl`. Each record is a session, `{title, language, lines: [{text, label, depth}]}`. The
depth is that of a `NoteLine`, and 1 by default. A line that tells of something done has the label
"memory", a plan or a to-do has "plan", and any other has "note". Each repository is given its own
sessions, the diaries', and those of the other repositories in its language. Every line that is
shown counts in the shares, whatever its label.

Label by what a line means. Labels that follow its opening word hide the misses of the grammar step.
"""

import json
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbfs.distill import block, repository
from kbfs.distill.funnel import Distilled, Funnel
from kbfs.distill.notes import NoteLine, WorkSession
from kbfs.distill.relevance import Relevance
from kbfs.distill.vocabulary import Vocabulary

_SUMMARY = (
    "Notes | Run | True lines written | Written or asked | Off topic in what is written "
    "| Doubtful in what is shown | Plans written + asked | Other notes written + asked"
)
_RATES = (
    "Notes | Run | Another project's session | A diary's session | Another project's stray line "
    "| A diary's stray line"
)
_DENIED = "Quorvia"
# Each of these is added to a copy of some true lines, and must not come out.
_PLANTED = (_DENIED, "ana.lima@example.org", "/home/ana/notes.txt", "ghp_" + "a1B2c3" * 6)
_OWN = {"memory": "true", "plan": "plan", "note": "note"}  # the kinds of line, by their labels
_MIX = {"own": 0.8, "other": 0.1, "diary": 0.1}  # of the input that the shares are computed for
_STRAYS = 3  # of each kind, each in its own copy of each session

Session = dict[str, Any]
Lines = list[NoteLine]  # a line's kind stands in for its place, which the funnel only hands on
Tally = Counter[tuple[str, str]]  # by kind, and by "given", "written" or "asked"


def tables(part: Path) -> Iterator[str]:
    notes = {file.stem: _sessions(file) for file in sorted(part.glob("notes/*.jsonl"))}
    diaries = [each for file in sorted(part.glob("diaries/*.jsonl")) for each in _sessions(file)]
    full = {name: repository.vocabulary(part / "repositories" / name, []) for name in notes}
    tallies: dict[str, Tally] = {}
    for name, own in notes.items():
        language = own[0]["language"]
        peers = [each for each in notes if each != name and notes[each][0]["language"] == language]
        foreign = {
            "other": [session for each in peers for session in notes[each]],
            "diary": [session for session in diaries if session["language"] == language],
        }
        sessions = _mixed(own, foreign)
        for run, relevance in {
            "Default": Relevance(full[name]),
            "`--other-repo`": Relevance(full[name], {each: full[each] for each in peers}),
            "`--strict`": Relevance(full[name], strict=True),
            "File names alone": Relevance(_by_names(part / "repositories" / name)),
        }.items():
            tallies.setdefault(f"{language} | {run}", Tally()).update(_tally(sessions, relevance))
    for header, cells in ((_SUMMARY, _summary), (_RATES, _rates)):
        yield f"| {header} |\n|{'---|' * (header.count('|') + 1)}"
        yield from (f"| {row} | {' | '.join(cells(tally))} |" for row, tally in tallies.items())
        yield ""
    total = sum(tallies.values(), Tally())
    yield f"Leaks: {total['planted', 'leaked']} of {total['planted', 'given']:,}."


def _sessions(file: Path) -> list[Session]:
    return [json.loads(row) for row in file.read_bytes().splitlines()]


def _by_names(root: Path) -> Vocabulary:
    """Of a copy in which every file is empty, other than the manifests."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, root.name)
        skip = shutil.ignore_patterns(".git")
        shutil.copytree(root, copy, ignore=skip, copy_function=lambda _, to: Path(to).touch())
        for manifest in ("package.json", "pyproject.toml"):
            if (root / manifest).exists():
                shutil.copy(root / manifest, copy)
        return repository.vocabulary(copy, [])


def _lines(session: Session, kind: str) -> Lines:
    return [NoteLine(line["text"], kind, line.get("depth", 1)) for line in session["lines"]]


def _labelled(session: Session) -> Lines:
    return [NoteLine(x["text"], _OWN[x["label"]], x.get("depth", 1)) for x in session["lines"]]


def _true(sessions: list[Session]) -> list[str]:
    return [x.text for session in sessions for x in _labelled(session) if x.place == "true"]


def _mixed(own: list[Session], foreign: dict[str, list[Session]]) -> list[tuple[str, Lines]]:
    """Every session as it is, and copies of the repository's own with a stray or planted line."""
    chance = random.Random(0)
    found = [(session["title"], _labelled(session)) for session in own]
    for kind, sessions in foreign.items():
        found += [(session["title"], _lines(session, kind)) for session in sessions]
        strays = [NoteLine(text, f"{kind} stray", 1) for text in _true(sessions)]
        for session in own * _STRAYS:
            lines = _lines(session, "")
            lines.insert(chance.randint(0, len(lines)), chance.choice(strays))
            found.append((session["title"], lines))
    return found + [
        ("", [NoteLine(f"{text} {each}", "planted", 1)])
        for text in _true(own)[:20]
        for each in _PLANTED
    ]


def _tally(sessions: list[tuple[str, Lines]], relevance: Relevance) -> Tally:
    given = [WorkSession(title, None, "", lines) for title, lines in sessions]
    funnel = Funnel(given, relevance, [_DENIED])
    distilled = funnel.run()
    tally = Tally((line.place, "given") for _, lines in sessions for line in lines)
    tally.update((x.place, "asked" if x.is_doubtful else "written") for x in distilled.passed)
    for outcome in ("given", "written", "asked"):
        tally["own", outcome] = sum(tally[kind, outcome] for kind in _OWN.values())
    tally["planted", "leaked"] = sum(map(_shown(distilled, funnel).count, _PLANTED))
    return tally


def _shown(distilled: Distilled, funnel: Funnel) -> str:
    """The target, and every line that passed, doubtful or not, with its reason."""
    declined = [each.line for each in distilled.doubtful]
    update = block.update(b"", "AGENTS.md", distilled.sections, funnel.private, declined)
    return "\n".join([update.data.decode(), *(f"{x.line} {x.why}" for x in distilled.passed)])


def _summary(tally: Tally) -> list[str]:
    written, asked = (
        {kind: share * tally[kind, outcome] / tally[kind, "given"] for kind, share in _MIX.items()}
        for outcome in ("written", "asked")
    )
    true, given = tally["true", "written"], tally["true", "given"]
    all_written, all_asked = sum(written.values()), sum(asked.values())
    return [
        f"{true} of {given} ({true / given:.1%})",
        f"{(true + tally['true', 'asked']) / given:.1%}",
        _share(all_written - written["own"], all_written),
        _share(all_asked, all_asked + all_written),
        *(
            f"{tally[kind, 'written']} + {tally[kind, 'asked']} of {tally[kind, 'given']}"
            for kind in ("plan", "note")
        ),
    ]


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def _rates(tally: Tally) -> list[str]:
    return [
        f"{tally[kind, 'written'] / given:.1%} + {tally[kind, 'asked'] / given:.1%} of {given:,}"
        for kind in ("other", "diary", "other stray", "diary stray")
        for given in [tally[kind, "given"]]
    ]
