"""Reads the keys and values of the YAML or TOML block with which a document may start.

The result is flat, as a filter wants it. A nested key is named by its path, such as `author.name`,
a list is several values of one key, and a value stays the text that was written, even `1.10`.

This is not all of YAML, since an agent's light install has no room for a parser of that. It goes
line by line, and keeps the keys that are open at each indent. So a line that a parser would refuse,
such as `title: Note: read this`, is taken as it was meant, and costs no other key its value.
"""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from kbfs.text import encoding

LONGEST = 32768  # bytes, with both fences

Fields = dict[str, list[str]]
_Pairs = Iterator[tuple[tuple[str, ...], str]]  # each value, after the keys that lead to it

_DEEPEST = 16
_BLOCK = re.compile(r"(---|\+\+\+)[ \t]*\n(.*?)^(?:\1|\.\.\.)[ \t]*$", re.MULTILINE | re.DOTALL)
_QUOTED = r"""(?:"(?:[^"\\]|\\[\s\S])*+"|'(?:[^']|'')*+')"""
_DASHES = re.compile(r"(?:-(?: +|$))*")
_KEY = re.compile(rf"""({_QUOTED} *|[^"'\[{{#|>].*?):(?: +|$)""")
_MARKS = re.compile(r"(?:[&!]\S*+(?:\s+|$))*")  # anchors and tags
_COMMENT = re.compile(r"(?:^|\s)#.*")
_QUOTED_VALUE = re.compile(rf"({_QUOTED})(?:\s++#.*)?\s*", re.DOTALL)
_BLOCK_HEADER = re.compile(r"[|>][-+0-9]{0,2}(?: ++#.*)?")
# In brackets or braces: a comment, a mark, or a scalar with the colon that makes it a key.
_TOKEN = re.compile(
    rf"""(?<!\S)\#.* | (?P<mark> [][{{}},] )
       | (?P<scalar> {_QUOTED} | (?=\S) (?: [^][{{}},:\s] | :(?=[^\s[{{]) | \s++(?!\#) )++ )
         (?P<colon> \s*+: )?""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|\n\s*|.)")


def fields_of(head: bytes) -> Fields:
    """The front matter of a document that starts with these bytes. Keys are `plain`."""
    text = encoding.plain(encoding.decode(head[:LONGEST], encoding.errors_for(head)))
    fields: Fields = {}
    if block := _BLOCK.match(text.lstrip("\n")):
        for keys, value in _yaml(block[2]) if block[1] == "---" else _toml(block[2]):
            if keys and (value := " ".join(value.split())):
                fields.setdefault(plain(".".join(keys)), []).append(value)
    return fields


def plain(text: str) -> str:
    """A key or a value as it is compared: in one case, and with single spaces."""
    return " ".join(encoding.composed(text).casefold().split())


def _yaml(block: str) -> _Pairs:
    lines = [line.rstrip() for line in block.replace("\t", "  ").split("\n")]
    above: list[tuple[int, str]] = []  # the keys that are open, each with its indent
    at = 0
    while at < len(lines):
        line, at = lines[at], at + 1
        text = line.lstrip(" ")
        if not text or text.startswith("#"):
            continue
        indent = len(line) - len(text)
        dashes = _end_of(_DASHES, text)
        last_dash, text = indent + text.rfind("-", 0, dashes), text[dashes:]
        # A list may have the indent of its key.
        while above and above[-1][0] >= indent + bool(dashes):
            above.pop()
        owner = last_dash if dashes else above[-1][0] if above else indent
        if (key := _KEY.match(text)) and len(above) < _DEEPEST:
            owner, text = indent + dashes, text[key.end() :]
            above.append((owner, _scalar(key[1].strip()[:200])))
        text = text[_end_of(_MARKS, text) :]
        if text and not text.startswith("#"):
            start = at
            while at < len(lines) and _goes_on(lines[at], owner):
                at += 1
            yield from _value(tuple(name for _, name in above), text, lines[start:at])


def _end_of(pattern: re.Pattern[str], text: str) -> int:
    return match.end() if (match := pattern.match(text)) else 0


def _goes_on(line: str, indent: int) -> bool:
    """Whether a line belongs to the value of a key or an item that has this indent."""
    return not line[: indent + 1].strip() or line.lstrip().startswith(("]", "}"))


def _value(keys: tuple[str, ...], first: str, more: list[str]) -> _Pairs:
    text = "\n".join([first, *more]).strip()
    if _BLOCK_HEADER.fullmatch(first):
        yield keys, "\n".join(more)
    elif quoted := _QUOTED_VALUE.fullmatch(text):
        yield keys, _scalar(quoted[1])
    elif text[0] in "[{" and (tokens := _tokens(text))[-1]["mark"] in ("]", "}"):
        yield from _flow(keys, tokens)
    else:
        text = _COMMENT.sub("", text).strip()
        yield keys, text if text.startswith(("'", '"')) else _scalar(text)


def _tokens(text: str) -> list[re.Match[str]]:
    return [token for token in _TOKEN.finditer(text) if token["mark"] or token["scalar"]]


def _flow(keys: tuple[str, ...], tokens: list[re.Match[str]]) -> _Pairs:
    """Reads `[a, b]` and `{a: b}`."""
    around = [keys]  # the keys that lead to each bracket that is open
    for token in tokens:
        if token["mark"] in ("[", "{"):
            around.append(keys)
        elif token["mark"] == ",":
            keys = around[-1]
        elif token["mark"]:
            keys = around.pop() if len(around) > 1 else around[0]
        elif token["colon"]:
            keys = (*keys, _scalar(token["scalar"].strip()[:200]))[:_DEEPEST]
        else:
            yield keys, _scalar(token["scalar"].strip())


def _scalar(text: str) -> str:
    if not re.fullmatch(_QUOTED, text, re.DOTALL):
        return "" if text in ("~", "null", "Null", "NULL") else text
    return text[1:-1].replace("''", "'") if text[0] == "'" else _ESCAPE.sub(_escaped, text[1:-1])


def _escaped(escape: re.Match[str]) -> str:
    kind, rest = escape[1][0], escape[1][1:]
    if kind in "xuU" and rest:
        return chr(int(rest, 16))
    return "" if kind == "\n" else " " if kind in "nrt_" else kind


def _toml(block: str) -> _Pairs:
    with contextlib.suppress(ValueError, RecursionError):
        yield from _flat((), tomllib.loads(block, parse_float=str))


def _flat(keys: tuple[str, ...], value: Any) -> _Pairs:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat((*keys, key[:200])[:_DEEPEST], inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _flat(keys, inner)
    else:
        yield keys, str(value)
