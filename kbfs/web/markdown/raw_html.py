"""A plugin that turns a text's own HTML into tokens, so that its links and pictures are Markdown's.

No tag passes as it was written. A harmless one is made anew, with no class, style or handler. Any
other stays text, since `List<T>` and `<your name>` are commoner in notes than what they would hide.
"""

import html
import re
from collections.abc import Iterator
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from mdit_py_plugins.anchors.index import slugify

TAGS = {
    *("a", "abbr", "b", "bdi", "blockquote", "br", "caption", "center", "cite", "code", "dd"),
    *("del", "details", "dfn", "div", "dl", "dt", "em", "figcaption", "figure", "h1", "h2", "h3"),
    *("h4", "h5", "h6", "hr", "i", "img", "ins", "kbd", "li", "mark", "ol", "p", "pre", "q", "rp"),
    *("rt", "ruby", "s", "samp", "small", "span", "strike", "strong", "sub", "summary", "sup"),
    *("table", "tbody", "td", "tfoot", "th", "thead", "tr", "tt", "u", "ul", "var", "wbr"),
}
ATTRIBUTES = {"align", "colspan", "dir", "lang", "open", "reversed", "rowspan", "start", "title"}
_WRAPPERS = {"article", "col", "colgroup", "font", "picture", "section"}  # only their content shows
_PLAYERS = {"audio", "iframe", "source", "video"}  # each becomes a link to what it would load
_PROGRAMS = {"script", "style"}
_KNOWN = TAGS | _WRAPPERS | _PLAYERS | _PROGRAMS

# A name of one capital letter is a type's parameter, as in `Box<U>`.
_START = re.compile(r"<!--|</?([a-z][\w-]*|[A-Z][\w-]+)")
_NUMBER = re.compile("[1-9][0-9]{0,3}")
_MARKUP = re.compile(r"""(<!--.*?-->|</?[A-Za-z](?:"[^"]*"|'[^']*'|[^'"<>])*+>)""", re.DOTALL)


def raw_html_plugin(parser: MarkdownIt) -> None:
    parser.options["html"] = True
    ends = ["paragraph", "reference", "blockquote"]
    parser.block.ruler.at("html_block", _known_block, {"alt": ends})
    parser.core.ruler.after("inline", "raw_html", _raw_html)


def _known_block(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Markdown is off in a block of HTML, so a line such as `<instructions>` must start none."""
    start = _START.match(state.src, state.bMarks[line] + state.tShift[line])
    is_known = start is not None and (not start[1] or start[1].lower() in _KNOWN)
    return is_known and html_block(state, line, end, silent)


def _raw_html(state: StateCore) -> None:
    for token in state.tokens:
        if token.type == "html_block":
            start = _START.match(token.content.lstrip())
            if start and (start[1] or "").lower() in _PROGRAMS:
                token.type, token.info = "program", start[1].lower()
            else:
                token.type, token.children = "inline", [*_tokens(token.content)]
                token.content = ""
        elif token.children:
            token.children = [
                each
                for child in token.children
                for each in (_tokens(child.content) if child.type == "html_inline" else [child])
            ]


def _tokens(written: str) -> Iterator[Token]:
    for index, part in enumerate(_MARKUP.split(written)):
        start = _START.match(part) if index % 2 else None
        if start and not start[1]:
            continue  # a comment
        if start and (tag := start[1].lower()) in _KNOWN - _PROGRAMS:
            yield from _closing(tag) if part[1] == "/" else _opening(tag, _Tag(part).attributes)
        elif part:
            yield Token("text", "", 0, content=html.unescape(part))


class _Tag(HTMLParser):
    """The attributes of one opening tag."""

    def __init__(self, written: str) -> None:
        super().__init__()
        self.attributes: dict[str, str] = {}
        self.feed(written)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.attributes = {name: (value or "").strip() for name, value in reversed(attrs)}


def _opening(tag: str, given: dict[str, str]) -> Iterator[Token]:
    if id := given.get("id") or (tag == "a" and given.get("name")):
        yield Token("anchor_open", "span", 1, {"id": slugify(id)})
        yield Token("anchor_close", "span", -1)
    if tag == "a":
        yield Token("link_open", "a", 1, {"href": given.get("href", "")})
    elif tag == "img":
        size = f"|{width}" if _NUMBER.fullmatch(width := given.get("width", "")) else ""
        label = given.get("alt", "") + size
        yield Token("image", "img", 0, {"src": given.get("src", "")}, content=label)
    elif tag in TAGS:
        yield Token("tag_open", tag, 1, {k: v for k, v in given.items() if _is_kept(k, v)})
    elif tag in _PLAYERS and (address := given.get("src")):
        yield Token("link_open", "a", 1, {"href": address, "class": "elsewhere"})
        yield Token("text", "", 0, content=given.get("title") or address)
        yield Token("link_close", "a", -1)


def _is_kept(name: str, value: str) -> bool:
    """A span must be a plain number, so that `layout` counts it as a browser does."""
    return name in ATTRIBUTES and (not name.endswith("span") or bool(_NUMBER.fullmatch(value)))


def _closing(tag: str) -> Iterator[Token]:
    if tag in TAGS:
        yield Token("link_close" if tag == "a" else "tag_close", tag, -1)
