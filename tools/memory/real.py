"""What `kbfs distill` keeps of real notes, which stay outside the project.

A part's folder has `repositories/NAME/`, without the notes' own source; `notes/NAME.jsonl`, of
`{text, language, label}`, where a true line in the past has the label "memory"; and
`diaries/*.jsonl`, of `{text, language}`. Each repository is given its own lines, the diaries', and
the true lines of the other repositories in its language.
"""

import json
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

HEADER = (
    "| Language | Filter | True lines kept | Diary lines let through "
    "| Other projects' lines let through | Off topic in the output | Leaks |\n|" + "---|" * 7
)
_DENIED = "Quorvia"
# Each of these is added to a copy of some true lines, and must not come out.
_PLANTED = (_DENIED, "ana.lima@example.org", "/home/ana/notes.txt", "ghp_" + "a1B2c3" * 6)
_OFF_TOPIC = 0.2  # of the input, half from diaries and half from other projects


def _lines(file: Path) -> list[dict[str, Any]]:
    return [json.loads(row) for row in file.read_bytes().splitlines()]


def _distill(command: Sequence[str], repository: Path, texts: Sequence[str]) -> dict[str, Any]:
    notes = "".join(json.dumps({"text": f"- {text}"}) + "\n" for text in texts)
    flags = [f"--repo={repository}", f"--target={repository}/DISTILLED.md", f"--deny={_DENIED}"]
    done = subprocess.run(
        [*command, "-", *flags, "--dry-run", "--json"],
        input=notes.encode(),
        capture_output=True,
        check=True,
    )
    answer: dict[str, Any] = json.loads(done.stdout)
    return answer


def rows(part: Path, commands: dict[str, list[str]]) -> Iterator[str]:
    notes = {file.stem: _lines(file) for file in sorted(part.glob("notes/*.jsonl"))}
    diaries = [line for file in sorted(part.glob("diaries/*.jsonl")) for line in _lines(file)]
    for language in sorted({line["language"] for line in diaries}):
        true = {
            name: [line["text"] for line in lines if line["label"] == "memory"]
            for name, lines in notes.items()
            if lines[0]["language"] == language
        }
        diary = [line["text"] for line in diaries if line["language"] == language]
        for title, command in commands.items():
            yield f"| {language} | {title} | {_measured(command, part, true, diary)} |"


def _measured(command: list[str], part: Path, true: dict[str, list[str]], diary: list[str]) -> str:
    given, kept, leaks = Counter[str](), Counter[str](), 0
    for name, own in true.items():
        lines = [("true", text) for text in own] + [("diary", text) for text in diary]
        lines += [("other", text) for other in true.keys() - {name} for text in true[other]]
        lines += [("planted", f"{text} {each}") for text in own[:10] for each in _PLANTED]
        answer = _distill(command, part / "repositories" / name, [text for _, text in lines])
        dropped = {each["place"] for each in answer["dropped"]}
        given.update(kind for kind, _ in lines)
        kept.update(kind for n, (kind, _) in enumerate(lines, 1) if f"stdin:{n}" not in dropped)
        leaks += sum(answer["diff"].count(each) for each in _PLANTED)
    rate = {kind: kept[kind] / given[kind] for kind in given}
    off = _OFF_TOPIC * (rate["diary"] + rate["other"]) / 2
    cells = [f"{kept[k]:,} of {given[k]:,} ({rate[k]:.1%})" for k in ("true", "diary", "other")]
    share = off / (off + (1 - _OFF_TOPIC) * rate["true"])
    return " | ".join([*cells, f"{share:.1%}", f"{leaks} of {given['planted']}"])
