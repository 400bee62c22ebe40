"""A plugin for tabs: MkDocs' `=== "Label"`, and VitePress's `::: code-group`.

Each tab has a radio button, by which the style sheet shows it. So they need no script.
"""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from kbfs.web.markdown.fences import title_of
from kbfs.web.markdown.pieces import ANCHOR


def tabs_plugin(parser: MarkdownIt) -> None:
    parser.core.ruler.after("block", "tabs", _tabs)


def _code_groups(tokens: list[Token]) -> Iterator[Token]:
    """Makes a tab of each block of code in a group, in the place of the group's box."""
    groups: list[int] = []  # the levels of those that are open
    for token in tokens:
        if token.type == "container_box_open" and token.info.strip() == "code-group":
            groups.append(token.level)
            mark = "===!"
        elif token.type == "container_box_close" and groups[-1:] == [token.level]:
            groups.pop()
        elif token.type == "fence" and groups[-1:] == [token.level - 1]:
            label, token.meta["is_tab"] = title_of(token) or token.info.strip() or "Code", True
            yield Token("tab_open", "div", 1, level=groups[-1], meta={"tab": mark, "label": label})
            yield token
            yield Token("tab_close", "div", -1, level=groups[-1])
            mark = "==="
        else:
            yield token


def _tabs(state: StateCore) -> None:
    """Tabs that follow each other are one set, unless a `!` starts another. A `+` chooses one."""
    made: list[Token] = []
    sets: dict[int, str] = {}  # the name of the latest at each level
    for token in _code_groups(state.tokens):
        level = token.level
        if token.type == "tab_open":
            is_first = not made or made[-1].type != "tabs_close" or "!" in token.meta["tab"]
            if is_first:
                sets[level] = f"{ANCHOR}tabs-{state.env.get('docId', 0)}-{len(made)}"
                made.append(Token("tabs_open", "div", 1, {"class": "tabs"}, level=level))
            else:
                made.pop()
            button = Token("radio", "input", 0, {"type": "radio", "name": sets[level]}, level=level)
            if is_first or "+" in token.meta["tab"]:
                button.attrs["checked"] = ""
            token.attrs["class"] = "tab"
            made += [
                Token("label_open", "label", 1, level=level),
                button,
                Token("inline", "", 0, content=token.meta["label"], level=level + 1),
                Token("label_close", "label", -1, level=level),
            ]
        made.append(token)
        if token.type == "tab_close":
            made.append(Token("tabs_close", "div", -1, level=level))
    state.tokens = made
