"""Renders what agents wrote. Raw HTML stays text, and nothing is loaded from another host."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from kbfs.web import urls

SUFFIXES = (".md", ".markdown", ".mdx")

_SCHEMES = ("http", "https", "mailto")
_DEEPEST = 60
_ANCHOR = "md-"  # so that no heading takes an id of the page's own
_PARSER = (
    MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST})
    .enable(["table", "strikethrough"])
    .use(front_matter_plugin)
    .use(tasklists_plugin)
    .use(anchors_plugin, max_level=6)
)


def render(source: str, base: str, path: str) -> Markup | None:
    """Gives HTML, or None if the text nests so deep that the parser would drop the rest."""
    environment: dict[str, Any] = {}
    tokens = _PARSER.parse(source, environment)
    if any(token.level >= _DEEPEST - 1 for token in tokens):
        return None
    for token in tokens:
        if token.type == "front_matter":
            token.type, token.tag, token.hidden = "code_block", "code", False
        elif style := token.attrs.pop("style", None):  # the policy allows no inline style
            token.attrs["class"] = str(style).removeprefix("text-align:")
        elif "id" in token.attrs:
            token.attrs["id"] = f"{_ANCHOR}{token.attrs['id']}"
        elif token.children:
            token.children = list(_linked(token.children, base, path))
    return Markup(_PARSER.renderer.render(tokens, _PARSER.options, environment))


def _linked(tokens: Sequence[Token], base: str, path: str) -> Iterator[Token]:
    in_link = False
    for token in tokens:
        if token.type == "link_open":
            in_link, address = True, _address(str(token.attrs.pop("href")), base, path, "files")
            if address:
                token.attrs["href"] = address
        elif token.type == "link_close":
            in_link = False
        elif token.type == "image":
            address = _address(str(token.attrs["src"]), base, path, "raw")
            if not address or not address.startswith("/b/"):
                yield from _instead_of_image(token, None if in_link else address)
                continue
            token.attrs |= {"src": address, "loading": "lazy"}
        yield token


def _instead_of_image(image: Token, address: str | None) -> Iterator[Token]:
    """Loading it would tell another host who reads what, or carry a secret out in its address."""
    attributes: dict[str, str | int | float] = {"href": address} if address else {}
    tag = "a" if address else "span"
    yield Token("link_open", tag, 1, attributes | {"class": "elsewhere"})
    yield Token("text", "", 0, content=f"Image: {image.content or 'on another site'}")
    yield Token("link_close", tag, -1)


def _address(written: str, base: str, path: str, page: str) -> str | None:
    """Gives a link's address, or None if it leads nowhere safe."""
    try:
        parts = urlsplit(written)
    except ValueError:
        return None
    if parts.scheme or parts.netloc:
        return written if parts.scheme in _SCHEMES else None
    anchor = f"#{_ANCHOR}{quote(unquote(parts.fragment).lower())}" if parts.fragment else ""
    if not parts.path:
        return anchor or None
    target = posixpath.normpath(posixpath.join(urls.parent(path), unquote(parts.path)).lstrip("/"))
    if target.partition("/")[0] == "..":
        return None
    return urls.at(base, page, "" if target == "." else target) + anchor
