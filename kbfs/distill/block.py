"""The part of the target that lies between the markers. Nothing outside it changes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kbfs.distill import encoding, inline, ledger, progress
from kbfs.distill.dates import split_date
from kbfs.distill.funnel import Distilled, Dropped, Objection, Section, heading
from kbfs.distill.markers import BEGIN, END, find_markers
from kbfs.model.errors import KbfsError
from kbfs.text.encoding import BOM, WESTERN, codec_of, codec_to_keep

_ROW = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_HEADING = re.compile(r"#{1,6} ")
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)]) ")
_FENCE = re.compile(r"\s*+(?:`{3,}+[^`]*+$|~~~)")
_TABLE_ROW = re.compile(r"\s*+\|")

Check = Callable[[str], Objection | None]


class Update(NamedTuple):
    data: bytes
    added: list[str]
    removed: list[Dropped]
    withheld: list[str]  # lines that a person has deleted from the block, or declined


@dataclass
class _Part:
    """A heading's row, and the entries under it. An entry is a blank row, a row of code or of a
    table, or a line with the rows that it was wrapped onto."""

    heading: str = ""
    entries: list[str] = field(default_factory=list)


def update(
    data: bytes,
    name: str,
    sections: Sequence[Section],
    check: Check,
    declined: Iterable[str] = (),
) -> Update:
    """Takes out what `check` now objects to, and adds the lines that were never there. The ledger
    remembers the `declined` lines as it does those that were added and then deleted."""
    text, codec = text_of(data, name), _codec(data)
    rows = _ROW.findall(text)
    newline = (rows[0][len(rows[0].rstrip("\r\n")) :] if rows else "") or "\n"
    if found := find_markers(rows, name):
        before, inside, after = (
            rows[: found[0] + 1],
            rows[found[0] + 1 : found[1]],
            rows[found[1] :],
        )
    else:
        gap = "" if not rows else newline if text.endswith(newline) else newline * 2
        before, inside, after = [*rows, gap, BEGIN + newline], [newline], [END + newline]
    parts, removed = _screened(inside, check, name, len(before) + 1, newline)
    known = {each for row in inside for each in ledger.read(row) or ()}
    # What kbfs itself takes out may come back, if its term is allowed again.
    offered = known - {_hash(each.line) for each in removed}
    added, withheld = _add(parts, sections, offered, newline)
    offered |= {_hash(line) for section in sections for line in section.lines}
    offered |= set(map(_hash, declined))
    if not added and not removed and offered == known:
        return Update(data, [], [], withheld)
    middle = (row for part in parts for row in (part.heading, *part.entries))
    new = "".join([*before, *middle, (ledger.row(offered) + newline) * bool(offered), *after])
    bom = BOM if data.startswith(BOM.encode(codec_of(data))) else ""
    try:
        return Update((bom + new).encode(codec, _errors(codec)), added, removed, withheld)
    except UnicodeEncodeError as error:
        raise KbfsError(
            f'{name} is in Windows-1252, which has no "{error.object[error.start]}" for a new '
            "line; save it as UTF-8."
        ) from None


def settled(data: bytes, name: str, distilled: Distilled) -> Distilled:
    """Nobody need be asked about a line that the block has, once had, or is about to get."""
    rows = _ROW.findall(text_of(data, name))
    inside = rows[found[0] + 1 : found[1]] if (found := find_markers(rows, name)) else []
    offered = {each for row in inside for each in ledger.read(row) or ()}
    present = {_key(_content("".join(entry))) for entry in _entries(inside)}
    kept = set(map(_key, distilled.kept))
    distilled = distilled.accepting(lambda line: _key(line) in kept or _is_among(line, present))
    return distilled.declining(lambda line: _was_offered(line, offered))


def text_of(data: bytes, name: str) -> str:
    """Stray bytes become surrogates, so that they go back as they were."""
    codec = _codec(data)
    try:
        text = data.decode(codec, _errors(codec)).removeprefix(BOM)
    except UnicodeDecodeError as error:
        text = data[: error.start].decode(codec, "replace") + "\0"
    encoding.check_free_of({"\0"}, text, name)
    return text


def _codec(data: bytes) -> str:
    codec = codec_of(data)  # which also knows UTF-16 without a BOM
    return codec_to_keep(data) if codec == "utf-8" else codec


def _errors(codec: str) -> str:
    return "surrogateescape" if codec in ("utf-8", "cp1252") else "strict"


def _readable(text: str) -> str:
    """With its stray bytes as the letters of Windows-1252, which may be those of a denied name."""
    return text.encode(errors="surrogateescape").decode(errors=WESTERN)


def _entries(rows: list[str]) -> list[list[str]]:
    entries: list[list[str]] = []
    is_open = is_code = False
    for row in rows:
        is_code ^= bool(_FENCE.match(row))
        is_alone = is_code or _FENCE.match(row) or _HEADING.match(row) or _TABLE_ROW.match(row)
        is_text = bool(row.strip()) and not is_alone and ledger.read(row) is None
        if is_open and is_text and not _BULLET.match(row):
            entries[-1].append(row)
        else:
            entries.append([row])
        is_open = is_text
    return entries


def _screened(
    rows: list[str], check: Check, name: str, number: int, newline: str
) -> tuple[list[_Part], list[Dropped]]:
    parts, removed = [_Part()], []
    losses: Counter[int] = Counter()
    for entry in _entries(rows):
        text = "".join(entry)
        if ledger.read(text) is not None:
            number += 1
            continue
        objection = check(_readable(text)) if text.strip() else None
        if objection:
            removed.append(Dropped(_content(text), *objection, f"{name}:{number}"))
        if level := _HEADING.match(text):
            neutral = level[0] + heading(split_date(text)[0]) + newline
            if objection and text == neutral:
                removed.pop()
            parts.append(_Part(neutral if objection else text))
        elif objection:
            losses[len(parts) - 1] += 1
        else:
            parts[-1].entries.append(text)
        number += len(entry)
    emptied = {index for index in losses if index and not "".join(parts[index].entries).strip()}
    return [part for index, part in enumerate(parts) if index not in emptied], removed


def _add(
    parts: list[_Part], sections: Iterable[Section], offered: set[str], newline: str
) -> tuple[list[str], list[str]]:
    """Gives the lines that it has added, and those that it has withheld."""
    seen = {_key(_content(entry)) for part in parts for entry in part.entries}
    by_heading = {_key(_content(part.heading)): part for part in parts[1:]}
    added, withheld = [], []
    for title, lines in sections:
        for line in lines:
            if _is_among(line, seen):
                continue
            seen.add(_key(line))
            if _was_offered(line, offered):
                withheld.append(line)
                continue
            added.append(line)
            if _key(title) not in by_heading:
                parts.append(_Part(f"### {title}{newline}", [newline]))
                by_heading[_key(title)] = parts[-1]
            entries = by_heading[_key(title)].entries
            if len(entries) > 1 and not entries[-1].strip():
                entries.pop()
            entries += [f"- {line}{newline}", newline]
    return added, withheld


def _content(entry: str) -> str:
    start = _BULLET.match(entry) or _HEADING.match(entry)
    return inline.visible(_readable(entry[start.end() :] if start else entry))


def _key(line: str) -> str:
    """The same after a formatter has escaped it, or a person has added a full stop."""
    return line.replace("\\", "").rstrip(". ").casefold()


def _hash(line: str) -> str:
    return ledger.hash_of(_key(line))


def _is_among(line: str, keys: set[str]) -> bool:
    return any(_key(each) in keys for each in progress.with_any_mark(line))


def _was_offered(line: str, hashes: set[str]) -> bool:
    return any(_hash(each) in hashes for each in progress.with_any_mark(line))
