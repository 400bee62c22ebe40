"""Renders a text's blocks of code: highlighted, or as the diagram or formula that they describe."""

import base64
import re
from html import escape

import pygments
from markdown_it.token import Token
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

from kbfs.web.markdown.mathematics import typeset
from kbfs.web.markdown.pieces import MOST_OUTPUT
from kbfs.web.markdown.sanitizing import Gaps

_MOST_HIGHLIGHTED = 50_000  # characters of code in a text; lexers are slow
_LONGEST_DIAGRAM = 10_000  # characters; a layout takes more than linear time
_MOST_DRAWN = MOST_OUTPUT // 2  # characters of all a text's pictures
_LANGUAGES = {alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases}
_TITLE = re.compile(r'\btitle="([^"]+)"|\s\[([^]]+)\]')  # as in MkDocs, and in VitePress
_WIDTH = re.compile(r'<svg [^>]*viewBox="\S+ \S+ ([0-9]+)')
_LIGHT_TEXT = re.compile(r"#merman\{[^}]*fill:#[b-f]", re.IGNORECASE)  # of a dark theme


def title_of(fence: Token) -> str:
    found = _TITLE.search(fence.info)
    return found[1] or found[2] if found else ""


class Fences:
    """The blocks of one text, which share its bounds."""

    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        self._to_highlight = _MOST_HIGHLIGHTED
        self._to_draw = _MOST_DRAWN

    def html(self, block: Token) -> str:
        if block.type == "program":
            return _folded(f"A {block.info}, which is not used", self._code(block.content, "html"))
        language = re.split(r"[^\w+#-]", block.info.lower().lstrip("{ ."))[0]
        if language == "math":
            return typeset(block.content)
        if language == "mermaid":
            return self._diagram(block.content)
        title = "" if block.meta.get("is_tab") else title_of(block)
        return _caption(title) + self._code(block.content, language)

    def _code(self, code: str, language: str = "") -> str:
        self._to_highlight -= len(code) * (language in _LANGUAGES)
        if language in _LANGUAGES and self._to_highlight >= 0:
            lexer = get_lexer_by_name(language, stripnl=False)
            html = pygments.highlight(code, lexer, HtmlFormatter(nowrap=True, classprefix="hl-"))
        else:
            html = escape(code)
        return f"<pre><code>{html}</code></pre>\n"

    def _diagram(self, source: str) -> str:
        """It is shown by an `<img>`, in which a browser runs no script and loads nothing."""
        try:
            if len(source) > _LONGEST_DIAGRAM or self._to_draw < 0:
                raise ValueError("It is too large, or the document has too many.")
            import mmdr  # it maps 30 MB, and most texts have no diagram

            svg = mmdr.render(source).svg()
        except BaseException as error:  # a panic of Rust's is no Exception
            return _caption(f"This diagram is not drawn. {error}") + self._code(source)
        address = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
        self._to_draw -= len(address)
        width = f' width="{found[1]}"' if (found := _WIDTH.match(svg)) else ""
        ground = ' class="dark"' if _LIGHT_TEXT.search(svg) else ""
        image = f'<img src="{address}" alt="A diagram"{width}{ground}>'
        picture = self._gaps.token(f'<div class="picture" tabindex="0">{image}</div>').content
        text = _folded("The diagram's text", self._code(source))
        return f'<div class="diagram">{picture}{text}</div>\n'


def _caption(text: str) -> str:
    return f'<p class="caption">{escape(text)}</p>' if text else ""


def _folded(summary: str, html: str) -> str:
    return f'<details class="aside"><summary>{summary}</summary>{html}</details>\n'
