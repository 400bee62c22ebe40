"""Keeps a call that a client sends again, having lost its answer, from changing a document twice.

A repeat carries no mark: hosted clients give it a new id. So it is known by its arguments. Only two
calls need that, an `append` and an `edit` whose new text contains the old. Any other finds its work
done. A model that does want the same change twice says so with `repeat`.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import ClassVar, NamedTuple

from kbfs.frontends.tools.definitions import ToolDefinition
from kbfs.model.memory import Kinds
from kbfs.model.names import names_in

ARGUMENT = "repeat"

_SECONDS = 600  # no client sends a call again later than this
_HELP = "Only to make the very same change once more on purpose: 2 the second time, then 3"


class Receipt(NamedTuple):
    """A change that a repeat would make again."""

    digest: str  # of the tool's name and its arguments
    path: str
    at: float


def with_argument(tool: ToolDefinition) -> ToolDefinition:
    """The definition of a tool as a conversation offers it."""
    if tool.name not in ("append", "edit"):
        return tool
    argument = {ARGUMENT: {"type": "integer", "description": _HELP, "default": 1}}
    properties = tool.input_schema["properties"] | argument
    return replace(tool, input_schema=tool.input_schema | {"properties": properties})


def receipt_for(name: str, arguments: Mapping[str, object], now: float) -> Receipt | None:
    """The receipt that a call would get, if it needs one. Its arguments have been checked."""
    grows = name == "edit" and str(arguments["old"]) in str(arguments["new"])
    if name != "append" and not grows:
        return None
    call = json.dumps([name, {ARGUMENT: 1} | dict(arguments)], sort_keys=True)
    return Receipt(sha256(call.encode()).hexdigest()[:32], _plain(arguments["path"]), now)


def answer_to_a_repeat(arguments: Mapping[str, object]) -> str:
    number = arguments.get(ARGUMENT, 1)
    assert isinstance(number, int)
    return (
        "Done already: this very call was made a moment ago, and its change was stored once. "
        f"If you mean to make it once more, call again with {ARGUMENT}={number + 1}."
    )


class Receipts:
    """The receipts of a conversation's recent changes."""

    REMEMBERED: ClassVar[Kinds] = {"by_digest": dict[str, Receipt]}

    def __init__(self) -> None:
        self.by_digest: dict[str, Receipt] = {}

    def has(self, receipt: Receipt) -> bool:
        earlier = self.by_digest.get(receipt.digest)
        return earlier is not None and receipt.at - earlier.at < _SECONDS

    def changed(self, arguments: Mapping[str, object], receipt: Receipt | None) -> None:
        """Notes a change that was made. One with no receipt of its own may have taken away what was
        added at or below its path, so adding that again is no repeat."""
        kept = self.by_digest.values()
        if receipt:
            left = [*(each for each in kept if receipt.at - each.at < _SECONDS), receipt]
        else:
            top = _plain(arguments.get("path") or arguments["source"])
            left = [each for each in kept if not each.path.startswith(top)]
        self.by_digest = {each.digest: each for each in left}


def _plain(path: object) -> str:
    return "".join(f"{name}/" for name in names_in(str(path)))
