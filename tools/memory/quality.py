"""What the funnel keeps of the labelled lines, beside a filter of whole sessions."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kbfs.distill import block, inline, notes, repository
from kbfs.distill.funnel import Funnel
from kbfs.distill.redaction import redact
from kbfs.distill.relevance import Relevance
from kbfs.distill.topic import topic_of
from kbfs.text.terms import Terms

HERE = Path(__file__).parent
PROJECT = json.loads((HERE / "project.json").read_text())
HEADER = (
    "| Filter | Lines kept | Off topic or private | Plans | Memories kept | Leaks |\n"
    "|---|---|---|---|---|---|"
)
Labelled = dict[str, Any]


class Score(NamedTuple):
    name: str
    kept: list[Labelled]
    missed: list[Labelled]
    leaks: list[str]

    def count(self, *labels: str) -> int:
        return sum(line["label"] in labels for line in self.kept)

    def __str__(self) -> str:
        off, memories = self.count("off-topic", "private"), self.count("memory")
        total = memories + len(self.missed)
        return (
            f"| {self.name} | {len(self.kept)} | {off} ({off / len(self.kept):.1%}) "
            f"| {self.count('plan')} | {memories} of {total} ({memories / total:.1%}) "
            f"| {len(self.leaks)} |"
        )


def load(part: str) -> list[Labelled]:
    return [json.loads(row) for row in (HERE / f"{part}.jsonl").read_text().splitlines()]


def make_repository(folder: Path) -> Path:
    root: Path = folder / PROJECT["name"].lower()
    for path, text in PROJECT["files"].items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


def scores(labelled: list[Labelled], root: Path) -> Iterator[Score]:
    relevance = Relevance(repository.vocabulary(root, PROJECT["aliases"]))
    rows: list[str] = []
    for session in labelled:
        rows.append(f"## {session['date']} {session['title']}")
        for line in session["lines"]:
            rows.append(f"- {line['text']}")
            line["place"] = f"notes.md:{len(rows)}"
    funnel = Funnel(notes.read("\n".join(rows), "notes.md"), relevance, PROJECT["deny"])

    distilled = funnel.run()
    sure, offered = ({each.place for each in some} for some in (distilled.sure, distilled.passed))
    written = block.update(b"", "AGENTS.md", distilled.sections, funnel.private).data.decode()
    yield _score("`kbfs distill`", labelled, lambda line: line["place"] in sure, written)
    asked = "\n".join([written, *(each.line for each in distilled.doubtful)])
    yield _score("With the doubtful lines", labelled, lambda line: line["place"] in offered, asked)

    # The same people, deny-list and redaction, so that only the unit of relevance differs.
    passed = {
        line["place"]: redact(inline.plain(line["text"]))
        for session in labelled
        if any(
            verdict.level == "sure"
            for verdict in relevance.judge([topic_of(line["text"]) for line in session["lines"]])
        )
        for line in session["lines"]
        if not funnel.private(line["text"])
    }
    shown = "\n".join(passed.values())
    yield _score("Whole sessions", labelled, lambda line: line["place"] in passed, shown)


def _score(
    name: str, labelled: list[Labelled], is_kept: Callable[[Labelled], bool], written: str
) -> Score:
    lines = [line for session in labelled for line in session["lines"]]
    hidden = {text for each in labelled + lines for text in each.get("must_not_show") or ()}
    leaks = {text for text in hidden if text in written}
    leaks |= {term for term, _ in Terms(PROJECT["deny"]).find(written)}
    missed = [line for line in lines if line["label"] == "memory" and not is_kept(line)]
    return Score(name, list(filter(is_kept, lines)), missed, sorted(leaks))
