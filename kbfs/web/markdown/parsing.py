"""From Markdown to pieces. It is pure, and has no bound of its own on time or memory."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors.index import slugify
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.gfm_autolink import gfm_autolink_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from kbfs.web.markdown.callouts import callouts_plugin
from kbfs.web.markdown.fences import Fences
from kbfs.web.markdown.headings import headings_plugin
from kbfs.web.markdown.indented import indented_plugin
from kbfs.web.markdown.mathematics import mathematics_plugin
from kbfs.web.markdown.obsidian import obsidian_plugin
from kbfs.web.markdown.pieces import ANCHOR, MOST_OUTPUT, SCHEMES, Job, NotRendered, Reference
from kbfs.web.markdown.raw_html import raw_html_plugin
from kbfs.web.markdown.sanitizing import Gaps
from kbfs.web.markdown.tabs import tabs_plugin

_DEEPEST = 60
_SIZE = re.compile(r"(?:^|\|) *([0-9]{1,4})(?:x[0-9]{1,4})? *$")
_PARSER = (
    MarkdownIt("commonmark", {"maxNesting": _DEEPEST})
    .enable(["table", "strikethrough"])
    .use(front_matter_plugin)
    .use(tasklists_plugin)
    .use(footnote_plugin)
    .use(mathematics_plugin)
    .use(gfm_autolink_plugin)
    .use(obsidian_plugin)
    .use(callouts_plugin)
    .use(indented_plugin)
    .use(tabs_plugin)
    .use(headings_plugin)
    .use(raw_html_plugin)  # last, so that it runs first, and meets no other plugin's HTML
)


def pieces_of(job: Job) -> list[str | Reference]:
    environment: dict[str, Any] = {"docId": str(job.embed)} if job.embed else {}
    tokens = _PARSER.parse(job.source, environment)
    if any(token.level >= _DEEPEST - 1 for token in tokens):  # the parser has dropped the rest
        raise NotRendered("its lists or quotes nest too deep")
    tokens = _only(tokens, job.part) if job.part else tokens
    gaps = Gaps()
    fences = Fences(gaps)
    for index, token in enumerate(tokens):
        for each in (token, *(token.children or ())):
            _dress(each, is_embedded=bool(job.embed))
        if token.type in ("fence", "program"):
            token.type, token.content = "html_block", fences.html(token)
        if token.children:
            if tokens[index - 1].tag == "p" and any(t.type == "embed" for t in token.children):
                _make_block(*tokens[index - 1 : index + 2 : 2])
            token.children = list(_linked(token.children, gaps))
    html = _PARSER.renderer.render(tokens, _PARSER.options, environment)
    if len(html) > MOST_OUTPUT:
        raise NotRendered("it would make too large a page")
    return gaps.sanitized(html)


def _only(tokens: list[Token], part: str) -> list[Token]:
    """The block with this id, or the heading with its section; and the footnotes."""
    start = next((n for n, token in enumerate(tokens) if token.attrs.get("id") == part), None)
    if start is None:
        raise NotRendered("it has no such heading or block")
    first, end = tokens[start], start + 1
    notes = next((n for n, t in enumerate(tokens) if t.type == "footnote_block_open"), len(tokens))
    for token in tokens[end:notes] if first.nesting else ():
        if first.type == "heading_open":
            is_past = token.type == "heading_open" and token.level == first.level
            if token.level < first.level or (is_past and token.tag <= first.tag):
                break
        elif tokens[end - 1].level == first.level and tokens[end - 1].nesting < 0:
            break
        end += 1
    has_notes = any(c.type == "footnote_ref" for t in tokens[start:end] for c in t.children or ())
    return tokens[start:end] + tokens[max(notes, end) :] * has_notes


def _dress(token: Token, *, is_embedded: bool) -> None:
    if token.type == "front_matter" and not is_embedded:
        token.type, token.tag, token.hidden = "code_block", "code", False
    if token.type == "html_inline":  # by now, only a task's box is
        token.content = token.content.replace("<input ", '<input aria-label="Done" ')
    if style := token.attrs.pop("style", None):  # the policy allows no inline style
        token.attrs["class"] = str(style).removeprefix("text-align:")
    if (id := token.attrs.pop("id", None)) and not is_embedded:
        token.attrs["id"] = f"{ANCHOR}{id}"


def _make_block(opening: Token, closing: Token) -> None:
    """An embedded text has paragraphs of its own, which HTML allows in no paragraph."""
    if closing.nesting < 0:  # in a footnote, the link back comes first
        opening.attrJoin("class", "paragraph")
        opening.tag = closing.tag = "div"


def _linked(tokens: Sequence[Token], gaps: Gaps) -> Iterator[Token]:
    """Puts a gap in the place of each reference to the base."""
    in_link = False
    for token in tokens:
        if token.type == "link_open":
            in_link, address = True, str(token.attrs.pop("href"))
            reference = _to_base("link", address)
            if not reference and _is_safe(address):
                token.attrs["href"] = address
            yield gaps.token(reference) if reference else token
        elif token.type == "image":
            address = str(token.attrs["src"])
            if reference := _to_base("image", address):
                yield gaps.token(_sized(reference, token.content))
            else:
                is_link = _is_safe(address) and not in_link
                yield from _instead_of_image(token, address if is_link else None)
        elif token.type == "embed":
            yield gaps.token(
                _sized(_wiki("image" if in_link else "embed", token.info), token.content)
            )
        elif token.type == "wiki_link":
            yield gaps.token(_wiki("link", token.info))
            label = token.content or " > ".join(filter(None, token.info.split("#")))
            yield Token("text", "", 0, content=label)
            yield Token("link_close", "a", -1)
        else:
            in_link &= token.type != "link_close"
            yield token


def _is_safe(address: str) -> bool:
    return address.partition(":")[0].lower() in SCHEMES


def _to_base(kind: Literal["link", "image"], address: str) -> Reference | None:
    try:
        parts = urlsplit(address)
    except ValueError:
        return None
    if parts.scheme or parts.netloc or not (parts.path or parts.fragment):
        return None
    target = unquote(parts.path).replace("\0", "\ufffd")
    return Reference(kind, target, _id(unquote(parts.fragment)), is_wiki=False)


def _wiki(kind: Literal["link", "image", "embed"], written: str) -> Reference:
    target, _, part = written.partition("#")
    return Reference(kind, target.strip(), _id(part), is_wiki=True)


def _id(part: str) -> str:
    """Obsidian names a subheading by all the headings above it."""
    last = part.rpartition("#")[2]
    return last.lower() if last.startswith("^") else slugify(last)


def _sized(reference: Reference, label: str) -> Reference:
    """A picture's label may end in its size, as `|200` or `|200x100`."""
    if size := _SIZE.search(label[-20:]):
        return reference._replace(label=label.removesuffix(size[0]), width=int(size[1]))
    return reference._replace(label=label)


def _instead_of_image(image: Token, address: str | None) -> Iterator[Token]:
    """Loading it would tell another host who reads what, or carry a secret out in its address."""
    attributes: dict[str, str | int | float] = {"href": address} if address else {}
    tag = "a" if address else "span"
    yield Token("link_open", tag, 1, attributes | {"class": "elsewhere"})
    yield Token(
        "text", "", 0, content=f"Image: {_SIZE.sub('', image.content) or 'on another site'}"
    )
    yield Token("link_close", tag, -1)
