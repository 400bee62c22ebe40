"""A plugin for callouts: Obsidian's `> [!note]`, VitePress's `::: note`, MkDocs' `!!! note`."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from mdit_py_plugins.container import container_plugin

_QUOTED = re.compile(r"\[!([\w-]{1,40})(?:\|[^]\n]{0,100})?\]([+-]?) *(.*)\n?")
_FENCED = re.compile(r" *([\w-]{1,40}) *(.*)")
_TONES = {
    "good": "tip hint important success check done",
    "warning": "warning caution attention question help faq",
    "bad": "failure fail missing danger error bug",
}


def callouts_plugin(parser: MarkdownIt) -> None:
    parser.use(container_plugin, "box", validate=lambda written, _: bool(_FENCED.match(written)))
    parser.core.ruler.before("inline", "callouts", _callouts)


def _callouts(state: StateCore) -> None:
    tokens, made, tags = state.tokens, list[Token](), list[str]()
    for index, token in enumerate(tokens):
        made.append(token)
        if token.type in ("blockquote_close", "container_box_close", "admonition_close"):
            token.type, token.tag = "blockquote_close", tags.pop()
        elif token.type == "container_box_open" and (match := _FENCED.match(token.info)):
            made += _box(token, match[1], "-" * (match[1] == "details"), match[2])
            tags.append(token.tag)
        elif token.type == "admonition_open":
            folds, title = (
                {"???": "-", "???+": "+"}.get(token.meta["mark"], ""),
                token.meta["title"],
            )
            heading = _box(token, token.meta["kind"], folds, title or "")
            made += heading if folds or title != "" else []
            tags.append(token.tag)
        elif token.type == "blockquote_open":
            text = tokens[index + 2] if tokens[index + 1].type == "paragraph_open" else None
            if text and (match := _QUOTED.match(text.content)):
                made += _box(token, *match.groups())
                text.content = text.content[match.end() :]
            tags.append(token.tag)
    state.tokens = made


def _box(opening: Token, kind: str, folds: str, title: str) -> list[Token]:
    """Makes a box of the opening token, and gives its title. With "+" or "-", it can be folded."""
    tone = next((tone for tone, kinds in _TONES.items() if kind.lower() in kinds.split()), "note")
    opening.type, level = "blockquote_open", opening.level + 1
    opening.tag, tag = ("details", "summary") if folds else ("div", "p")
    opening.attrs |= {"class": f"callout {tone}"} | ({"open": ""} if folds == "+" else {})
    return [
        Token("title_open", tag, 1, {"class": "title"}, level=level),
        Token("inline", "", 0, content=title or kind.capitalize(), level=level + 1),
        Token("title_close", tag, -1, level=level),
    ]
