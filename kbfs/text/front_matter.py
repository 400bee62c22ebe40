"""Reads the keys and values of the YAML or TOML block with which a document may start.

The result is flat, as a filter wants it. A nested key is named by its path, such as `author.name`,
a list is several values of one key, and a value stays the text that was written, even `1.10`.

People often write YAML that is not valid, such as `title: Note: read this`. So each key at the top
is parsed alone. One that the parser refuses has its text as its value, and costs no other key.
"""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from typing import Any, Literal

from kbfs.text import encoding

LONGEST = 32768  # bytes, with both fences

Fields = dict[str, list[str]]
_Pair = tuple[tuple[str, ...], str]  # a value, after the keys that lead to it
_Pairs = Iterator[_Pair]

_DEEPEST = 16
_LONGEST_KEY = 200
_BLOCK = re.compile(r"(---|\+\+\+)[ \t]*\n(.*?)^(?:\1|\.\.\.)[ \t]*$", re.MULTILINE | re.DOTALL)
_TOP_KEY = re.compile(r"^(?=[^\s#:\]}-])", re.MULTILINE)
# Jekyll takes `tags: a b` for two, and people write `tags: #a #b`, though that is YAML's comment.
_SPACED_LIST = re.compile(
    r"(tags|categories): ++(\w[^\s,]*+(?: ++\w[^\s,]*+)++|(?:#\w[^\s,]*+,? *+)++)\s*", re.IGNORECASE
)
_BEFORE_A_VALUE = re.compile(r" *+(?:- ++)*+(?:\w[^:]*+: ++)?")
_NULLS = ("~", "null", "Null", "NULL")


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
    for entry in _TOP_KEY.split(block.replace("\t", "  ")):
        if (pairs := _if_valid(entry)) is None:
            pairs = _if_valid("\n".join(map(_made_valid, entry.split("\n"))))
        if pairs is None or (pairs and not pairs[0][0]):  # to YAML, `a:b` is a text with no key
            key, _, text = entry.partition(":")
            pairs = [((key[:_LONGEST_KEY],), text)]
        yield from pairs
        if spaced := _SPACED_LIST.fullmatch(entry):
            yield from (((spaced[1],), word) for word in spaced[2].replace(",", " ").split())


def _if_valid(entry: str) -> list[_Pair] | None:
    from yaml import YAMLError  # it would slow every command's start

    try:
        return [*_parsed(entry)]
    except (YAMLError, UnicodeError):
        return None


def _made_valid(line: str) -> str:
    """Quotes the value of a line that is not valid by itself, such as `- @ann`."""
    if _if_valid(line) is None and (start := _BEFORE_A_VALUE.match(line)):
        return start[0] + "'" + line[start.end() :].replace("'", "''") + "'"
    return line


def _parsed(entry: str) -> _Pairs:
    """Goes by the parser's events, as a tree of objects could be deep, or vast through aliases."""
    import yaml

    # For each mapping that is open, its current key, or None before one; and False for each list.
    around: list[str | Literal[False] | None] = []
    for event in yaml.parse(entry, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            if len(around) == _DEEPEST:
                return
            around.append(None if isinstance(event, yaml.MappingStartEvent) else False)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            around.pop()
        elif isinstance(event, yaml.ScalarEvent) and around[-1:] == [None]:
            around[-1] = event.value[:_LONGEST_KEY]
            continue
        elif isinstance(event, yaml.ScalarEvent) and (event.style or event.value not in _NULLS):
            yield tuple(key for key in around if isinstance(key, str)), event.value
        if around and around[-1] is not False:  # the key has had its value
            around[-1] = None


def _toml(block: str) -> _Pairs:
    with contextlib.suppress(ValueError, RecursionError):
        yield from _flat((), tomllib.loads(block, parse_float=str))


def _flat(keys: tuple[str, ...], value: Any) -> _Pairs:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat((*keys, key[:_LONGEST_KEY])[:_DEEPEST], inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _flat(keys, inner)
    else:
        yield keys, str(value)
