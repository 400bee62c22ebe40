"""Reads Markdown and JSON Lines into sessions of lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from markdown_it import MarkdownIt

from kbfs.distill.dates import split_date
from kbfs.distill.inline import ESCAPE_SEQUENCE
from kbfs.model.errors import KbfsError

_DEPTH = 100
# Blocks only: its inline rules are not linear. An indented bullet is a bullet here, not code.
_PARSER = MarkdownIt("commonmark", {"maxNesting": _DEPTH, "html": False})
_PARSER.enable("table").disable(["inline", "text_join", "code", "reference"])
_ODD_BULLET = re.compile("^([ \t]*+)(?:[•◦▪●‣·][ \t]*|[-*+\u2013\u2014][ \t\xa0])", re.MULTILINE)
_ODD_NUMBER = re.compile(r"^([ \t]*+)\d{1,3}[.)][ \t\xa0]", re.MULTILINE)
_ODD_INDENT = re.compile("^[ \t\xa0\ufeff]+", re.MULTILINE)
_FRONT_MATTER = re.compile(r"---\n((?:[\w-]+:.*\n)(?:.*\n){0,100}?)---$", re.MULTILINE)
_COMMENT_START = re.compile(r"^[ \t]*+(?:<!--|(?P<obsidian>%%)[ \t]*+$)", re.MULTILINE)
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*["\'}]')
_RECORD = 'write each line as {"title": "…", "text": "…", "date": "2026-03-01"}'
_END_OF_A_LINK = re.compile(r"[^\[\]]*+\][(\[]")
_WRAP_WIDTH = 60


class NoteLine(NamedTuple):
    text: str
    place: str
    depth: int = 0  # of a bullet; 0 for a paragraph
    may_continue: bool = False  # it could be more of the line before it, on a new row
    is_before_a_rule: bool = False  # such as ---


class _Block(NamedTuple):
    kind: str
    number: int  # of its first line
    text: str
    depth: int = 0
    may_continue: bool = False


@dataclass
class WorkSession:
    title: str
    day: date | None
    place: str
    lines: list[NoteLine] = field(default_factory=list)
    asides: list[str] = field(default_factory=list)  # never kept, but they may tag people

    def add(self, block: _Block, place: str) -> None:
        if block.kind == "line":
            self.lines.append(NoteLine(block.text, place, block.depth, block.may_continue))
        elif block.kind != "rule":
            self.asides.append(block.text)
        elif self.lines:
            self.lines[-1] = self.lines[-1]._replace(is_before_a_rule=True)


def read(text: str, name: str, day: date | None = None) -> list[WorkSession]:
    """`day` is for sessions that give none."""
    if name.lower().endswith((".jsonl", ".ndjson", ".json")) or _JSON_START.match(text):
        return list(_records(text, name))
    sessions = [WorkSession("", day, f"{name}:1")]
    if front := _FRONT_MATTER.match(text):
        if given := re.search(r"^(?:date|data|created):(.*)", front[1], re.MULTILINE):
            day = split_date(given[1])[0] or day
        sessions = [WorkSession("", day, f"{name}:1", asides=[front[1]])]
        text = "\n" * front[0].count("\n") + text[front.end() :]
    days = [day] * 7  # by level: a heading takes the date of the one above it
    for block in _blocks(text):
        kind, content, place = block.kind, block.text, f"{name}:{block.number}"
        if kind in ("line", "rule", "aside"):
            sessions[-1].add(block, place)
        elif kind == "open fence":
            raise KbfsError(f"{place} opens a code block that never ends; close it.")
        elif kind == "too deep":
            raise KbfsError(f"{place} is nested too deeply to read; indent it less.")
        else:
            level = int(kind[1])
            days[level:] = [split_date(content)[0] or days[level - 1]] * (7 - level)
            sessions.append(WorkSession(content, days[level], place))
    return sessions


def session_of(title: str, text: str, day: date | None, place: str) -> WorkSession:
    """One session, whatever headings its text has."""
    session = WorkSession(title, day or split_date(title)[0], place)
    for block in _blocks(text.replace("\r\n", "\n")):
        session.add(block, place)
    return session


def _blocks(text: str) -> Iterator[_Block]:
    text, comments = _without_comments(ESCAPE_SEQUENCE.sub("", text))
    yield from (_Block("aside", 1, comment) for comment in comments)
    text = _ODD_INDENT.sub(lambda m: m[0].replace("\xa0", " ").replace("\ufeff", ""), text)
    # CommonMark would take a list that starts at 2 for more of the line above.
    tokens = _PARSER.parse(_ODD_NUMBER.sub(r"\1- ", _ODD_BULLET.sub(r"\1- ", text)) + "\n")
    for index, token in enumerate(tokens):
        number = token.map[0] + 1 if token.map else 1
        if token.level >= _DEPTH - 2:
            yield _Block("too deep", number, "")
        elif token.type == "fence" and token.map:
            is_open = token.content.count("\n") == token.map[1] - number and not token.level
            yield _Block("open fence" if is_open else "aside", number, token.content)
        elif token.type == "hr":
            yield _Block("rule", number, "")
        elif token.type == "inline":
            opener = tokens[index - 1]
            if opener.type == "heading_open":
                yield _Block(opener.tag, number, token.content)
            elif opener.type != "paragraph_open":
                yield _Block("aside", number, token.content)
            else:
                is_bullet = tokens[index - 2].type == "list_item_open"
                yield from _paragraph(token.content.split("\n"), number, is_bullet, opener.level)


def _paragraph(rows: list[str], number: int, is_bullet: bool, depth: int) -> Iterator[_Block]:
    """Joins wrapped rows. Notes with no bullets have a line to a row, which must stay apart."""
    start = 0
    for end, row in enumerate(rows, 1):
        following = rows[end].lstrip() if end < len(rows) else None
        if (
            following is None
            or following.startswith("- ")  # nested too far in for CommonMark
            or (
                not is_bullet
                and following[:1].isupper()
                and not _END_OF_A_LINK.match(following)
                and (len(row) < _WRAP_WIDTH or row.endswith((".", "!", "?")))
            )
        ):
            text = " ".join(each.strip() for each in rows[start:end])
            is_nested = text.startswith("- ")
            may_continue = start > 0 and not is_nested
            yield _Block(
                "line", number + start, text.removeprefix("- "), depth + is_nested, may_continue
            )
            start = end


def _without_comments(text: str) -> tuple[str, list[str]]:
    """Bullets that were commented out are not notes. The lines keep their numbers."""
    parts, comments, done = [], [], 0
    unclosed: set[str] = set()
    for start in _COMMENT_START.finditer(text):
        closer = start["obsidian"] or "-->"
        if start.start() < done or closer in unclosed:
            continue
        if (end := text.find(closer, start.end())) < 0:
            unclosed.add(closer)
            continue
        end += len(closer)
        comments.append(text[start.start() : end])
        parts += [text[done : start.start()], "\n" * comments[-1].count("\n")]
        done = end
    return "".join([*parts, text[done:]]), comments


def _values(text: str, name: str) -> Iterator[tuple[str, object]]:
    """Each record with its place. Exports also come as one array, or in a chat's code fence."""
    if text.lstrip().startswith("["):
        records = _parsed(text, name, 1)
        yield from ((f"{name}, record {n}", record) for n, record in enumerate(records, 1))
        return
    for number, row in enumerate(text.split("\n"), 1):
        if (row := row.strip().lstrip("\ufeff")) and not row.startswith(("```", "#", "//")):
            yield f"{name}:{number}", _parsed(row, name, number)


def _parsed(text: str, name: str, number: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        number += error.lineno - 1 if isinstance(error, json.JSONDecodeError) else 0
        raise KbfsError(f"{name}:{number} is not valid JSON; {_RECORD}.") from None


def _records(text: str, name: str) -> Iterator[WorkSession]:
    for place, record in _values(text, name):
        if not isinstance(record, dict):
            raise KbfsError(f"{place} is not a JSON object; {_RECORD}.")
        fields = {key.strip().lower(): value for key, value in record.items()}
        title, body = fields.get("title") or "", fields.get("text")
        if not isinstance(body, str):
            raise KbfsError(f'{place} has no "text" that is a string; {_RECORD}.')
        if not isinstance(title, str):
            raise KbfsError(f'{place} has a "title" that is not a string; {_RECORD}.')
        session = session_of(title, body, _day(fields.get("date"), place), place)
        for value in (fields[key] for key in fields.keys() - {"title", "text"}):
            listed = value if isinstance(value, list) else [value]
            session.asides += [each for each in listed if isinstance(each, str)]
        yield session


def _day(value: object, place: str) -> date | None:
    if value is None or value == "":
        return None
    if isinstance(value, int | float) and 1e9 <= value < 1e13:  # Unix time, in s or ms
        return datetime.fromtimestamp(value if value < 1e11 else value / 1000, UTC).date()
    if day := split_date(" ".join(str(value).split()))[0]:
        return day
    shown = json.dumps(value, ensure_ascii=False)[:40]
    raise KbfsError(f"{place} has the date {shown}, which names no one day; write YYYY-MM-DD.")
