"""A plugin that gives headings the ids by which docs sites link to them, beside GitHub's."""

import itertools
import re

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin

_GIVEN = re.compile(r"\{:? ?#([\w-]{1,100}) ?\}$")


def headings_plugin(parser: MarkdownIt) -> None:
    parser.core.ruler.before("inline", "given_ids", _given_ids)
    parser.use(anchors_plugin, max_level=6)
    parser.core.ruler.after("anchor", "dashed_ids", _dashed_ids)


def _headings(state: StateCore) -> list[tuple[Token, Token]]:
    return [pair for pair in itertools.pairwise(state.tokens) if pair[0].type == "heading_open"]


def _given_ids(state: StateCore) -> None:
    """`# Title {#id}` names its own."""
    for heading, text in _headings(state):
        if given := _GIVEN.search(text.content[-106:]):
            text.content = text.content.removesuffix(given[0]).rstrip()
            heading.attrs["id"] = given[1].lower()


def _dashed_ids(state: StateCore) -> None:
    """GitHub drops punctuation, so `server.port` is `serverport`. VitePress has `server-port`."""
    headings = _headings(state)
    taken = {heading.attrs.get("id") for heading, _ in headings}
    for _, text in () if state.env.get("docId") else headings:
        parts = text.children or []
        title = "".join(part.content for part in parts if part.type in ("text", "code_inline"))
        dashed = re.sub(r"[\W_]+", "-", title.lower()).strip("-")
        if dashed and dashed not in taken:
            taken.add(dashed)
            parts.insert(0, Token("alias_open", "span", 1, {"id": dashed}))
            parts.insert(1, Token("alias_close", "span", -1))
