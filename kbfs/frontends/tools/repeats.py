"""Keeps a call that a client sends again, having lost its answer, from changing a document twice.

A repeat carries no mark: hosted clients give it a new id. So it is known by its arguments. Only two
calls need that, an `append` and an `edit` after which the document still has the old text. Any
other finds its work done. A model that does want the same change twice says so with `repeat`.
"""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import ClassVar, NamedTuple

from kbfs.frontends.tools import texts
from kbfs.frontends.tools.definitions import ToolDefinition
from kbfs.frontends.tools.reading import Reading
from kbfs.model.errors import Denied, Errno, Invalid, KbfsError, TooLarge, Unknown
from kbfs.model.memory import Kinds
from kbfs.text import encoding

ARGUMENT = "repeat"

_REPEATABLE = ("append", "edit")
_SECONDS = 600  # no client sends a call again later than this
_HELP = "Only to make the very same change once more on purpose: 2 the second time, then 3"


class Receipt(NamedTuple):
    """A change that a repeat would make again."""

    digest: str  # of the tool's name and its arguments
    at: float


def with_argument(tool: ToolDefinition) -> ToolDefinition:
    """The definition of a tool as a conversation offers it."""
    if tool.name not in _REPEATABLE:
        return tool
    argument = {ARGUMENT: {"type": "integer", "description": _HELP, "default": 1}}
    properties = tool.input_schema["properties"] | argument
    return replace(tool, input_schema=tool.input_schema | {"properties": properties})


def receipt_for(name: str, arguments: Mapping[str, object], now: float) -> Receipt | None:
    """The receipt that a call would get, if it may need one. Its arguments have been checked."""
    if name not in _REPEATABLE:
        return None
    call = json.dumps([name, {ARGUMENT: 1} | dict(arguments)], sort_keys=True)
    return Receipt(sha256(call.encode()).hexdigest()[:32], now)


def answer_to_a_repeat(arguments: Mapping[str, object]) -> str:
    number = arguments.get(ARGUMENT, 1)
    assert isinstance(number, int)
    return (
        "Done already: this very call was made a moment ago, and its change was stored once. "
        f"If you mean to make it once more, call again with {ARGUMENT}={number + 1}."
    )


class Receipts:
    """The receipts of a conversation's recent changes."""

    REMEMBERED: ClassVar[Kinds] = {"made_at": dict[str, float]}

    def __init__(self) -> None:
        self.made_at: dict[str, float] = {}  # by digest

    async def add(
        self, receipt: Receipt, arguments: Mapping[str, object], documents: Reading
    ) -> None:
        """Keeps the receipt of a call that has succeeded, unless a repeat would fail by itself."""
        if "old" in arguments:
            with contextlib.suppress(KbfsError):  # in doubt, it is kept
                if encoding.plain(str(arguments["old"])) not in await _text(arguments, documents):
                    return
        recent = {key: at for key, at in self.made_at.items() if receipt.at - at < _SECONDS}
        self.made_at = recent | {receipt.digest: receipt.at}

    async def is_repeat(
        self, receipt: Receipt, arguments: Mapping[str, object], documents: Reading
    ) -> bool:
        """Whether this call was made a moment ago, and the document still has what it added."""
        if receipt.at - self.made_at.get(receipt.digest, 0) >= _SECONDS:
            return False
        try:
            text = await _text(arguments, documents)
        except (Denied, Errno, Invalid, Unknown):
            return False
        except TooLarge:  # to be read, though not to be appended to
            return True
        return encoding.plain(str(arguments.get("new", arguments.get("content")))).strip() in text


async def _text(arguments: Mapping[str, object], documents: Reading) -> str:
    found = await documents.find(str(arguments["path"]))
    return texts.shown(found.ref, await documents.data(found))
