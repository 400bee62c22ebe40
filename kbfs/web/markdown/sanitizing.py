"""The last step of rendering. What leaves here is balanced, runs nothing and loads nothing.

All tags are kbfs's own by now, as `raw_html` has made the text's anew. But a text still decides
where they open and close, and could otherwise end the box that it is shown in.
"""

import re

import nh3
from markdown_it.token import Token

from kbfs.web.markdown import raw_html
from kbfs.web.markdown.layout import check_layout
from kbfs.web.markdown.pieces import SCHEMES, Reference

_MATH_TAGS = {
    *("math", "menclose", "merror", "mfrac", "mi", "mmultiscripts", "mn", "mo", "mover", "mpadded"),
    *("mphantom", "mprescripts", "mroot", "mrow", "mspace", "msqrt", "mstyle", "msub", "msubsup"),
    *("msup", "mtable", "mtd", "mtext", "mtr", "munder", "munderover"),
}
_MATH_ATTRIBUTES = {
    *("accent", "accentunder", "columnspan", "depth", "display", "displaystyle", "form", "height"),
    *("largeop", "linethickness", "lspace", "mathvariant", "maxsize", "minsize", "movablelimits"),
    *("notation", "rspace", "scriptlevel", "stretchy", "symmetric", "width"),
}
_CLEANER = nh3.Cleaner(
    tags=raw_html.TAGS | _MATH_TAGS | {"input", "label", "section"},
    attributes=dict.fromkeys(_MATH_TAGS, _MATH_ATTRIBUTES)
    | {
        "*": raw_html.ATTRIBUTES | {"class", "id"},
        "a": {"href", "data-gap"},
        "img": {"data-gap"},
        "input": {"checked", "disabled", "name", "type", "aria-label"},
    },
    # What may scroll sideways must be within a keyboard's reach.
    set_tag_attribute_values={"pre": {"tabindex": "0"}, "table": {"tabindex": "0"}},
    url_schemes=set(SCHEMES),
    link_rel=None,
)
_GAP = re.compile(r'<(?:a|img) data-gap="([0-9]+)">')


class Gaps:
    """What goes into the HTML after the sanitizer: references to the base, and diagrams."""

    def __init__(self) -> None:
        self._fillings: list[str | Reference] = []

    def token(self, filling: str | Reference) -> Token:
        """A tag to stand for it meanwhile, which nests as the filling will."""
        tag = "a" if isinstance(filling, Reference) and filling.kind == "link" else "img"
        self._fillings.append(filling)
        return Token("html_inline", "", 0, content=f'<{tag} data-gap="{len(self._fillings) - 1}">')

    def sanitized(self, html: str) -> list[str | Reference]:
        check_layout(clean := _CLEANER.clean(html))
        parts = _GAP.split(clean)
        return [self._fillings[int(part)] if n % 2 else part for n, part in enumerate(parts)]
