"""Checks callers' arguments, so that a mistake is named before it reaches Postgres."""

import os
import re
import unicodedata
import uuid
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from kbfs.model import moments
from kbfs.model.errors import Invalid
from kbfs.model.moments import When
from kbfs.model.names import NAME_MAX, Ref

S = TypeVar("S", bound=str)

Folder = str | os.PathLike[str]
Token = str | os.PathLike[str]

INT4 = 2**31 - 1
INT8 = 2**63 - 1
PAGE_SIZE = 50
FIRST_ID = "00000000-0000-0000-0000-000000000000"
# Patterns for the parts of a key:
KEY_NUMBER = "([0-9]{1,18})"
KEY_ID = "([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}.")


def text(value: str, name: str) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    if "\0" in value:
        raise Invalid(f"{name} has a NUL in it; take that out.")
    return value


def optional_text(value: str | None, name: str) -> str | None:
    return None if value is None else text(value, name)


def texts(values: Iterable[str], name: str) -> list[str]:
    if isinstance(values, str):
        raise wrong_type(name, "a list of str", values)
    return [text(value, name) for value in values]


def author(value: str, name: str) -> str:
    """Checks an author's name, which agents and people are shown in notices and logs."""
    if not text(value, name).strip() or not value.isprintable() or len(value) > NAME_MAX:
        raise Invalid(f"{name} is no name; give 1 to {NAME_MAX} printable characters.")
    return value


def person(value: str, name: str) -> str:
    """Checks a member's name, and trims it, as an HTTP header has no space at either end."""
    return unicodedata.normalize("NFC", author(value, name).strip())


def content(value: bytes | str, name: str) -> bytes | str:
    if not isinstance(value, bytes | str):
        raise wrong_type(name, "bytes or a str", value)
    return value


def number(value: int, name: str, most: int = INT4, least: int = 0) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise wrong_type(name, "an int", value)
    if not least <= value <= most:
        raise Invalid(f"{name} is out of range; give a number from {least} to {most:,}.")
    return value


def optional_number(value: int | None, name: str, most: int = INT4) -> int | None:
    return None if value is None else number(value, name, most)


def serial(value: int) -> int:
    """Checks the id of a conflict, a hold or a proposal."""
    return number(value, "id", INT8)


def choice(value: S, name: str, choices: tuple[str, ...]) -> S:
    if value not in choices:
        raise Invalid(f"{name} cannot be {value!r}; give one of {', '.join(map(repr, choices))}.")
    return value


def ref(value: str, name: str = "ref") -> Ref:
    return Ref.parse(text(value, name))


def node_id(value: str) -> str:
    try:
        return str(uuid.UUID(text(value, "id")))
    except ValueError:
        raise Invalid(f"{value!r} is no document's id; take one from a listing.") from None


def optional_id(value: str | None) -> str | None:
    return None if value is None else node_id(value)


def folder(value: Folder) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type("folder", "a str or a Path", value)
    if not text(os.fspath(value), "folder"):
        raise Invalid('folder is empty; give a path, or "." for the current folder.')
    return Path(value)


def page_key(after: str | None, pattern: str, *first: str) -> tuple[str, ...]:
    """Splits the cursor `after` into the groups of `pattern`. With no cursor, it gives `first`."""
    if after is None:
        return first
    if match := re.fullmatch(pattern, text(after, "after"), re.DOTALL):
        return match.groups()
    raise Invalid("That is no page of this listing; start again from the first.")


def serial_key(after: str | None) -> int:
    """The id below which a page of conflicts, holds or proposals starts."""
    return int(page_key(after, KEY_NUMBER, str(INT8))[0])


def page_size(limit: int) -> int:
    return number(limit, "limit", 10_000, least=1)


def token(value: Token) -> str | Path:
    """A token, or the path of a file that has one."""
    if isinstance(value, os.PathLike):
        return Path(value).absolute()
    if not text(value, "token"):
        raise Invalid("token is empty; give one that `create_token` has made.")
    return value


def optional_token(value: Token | None) -> str | Path | None:
    return None if value is None else token(value)


def when(at: object, name: str = "at") -> When:
    if isinstance(at, datetime):
        return moments.when(at)
    if isinstance(at, str):
        return moments.when(text(at, name))
    if not isinstance(at, int):
        raise wrong_type(name, "a snapshot, a run, a revision or a time", at)
    return moments.when(number(at, name, INT8))
