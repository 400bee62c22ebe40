"""A plugin that typesets TeX between dollar signs as MathML, which browsers show by themselves."""

import re
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from math_core import LatexError, LatexToMathML
from mdit_py_plugins.dollarmath.index import dollarmath_plugin, math_inline_dollar

from kbfs.web.markdown.pieces import ANCHOR

_CONVERTER = LatexToMathML(fancy_error=False, allow_unreliable_rendering=True, id_prefix=ANCHOR)
# Pandoc's rule, by which "$5 and $10" is text.
_BETWEEN_DOLLARS = math_inline_dollar(allow_space=False, allow_digits=False, allow_double=True)
# It would still take a dollar sign in code for the end, or the second of a shell's variables.
_NO_FORMULA = re.compile(r"\$(?:[^$`]*`|(?:[{(]|[A-Za-z_]{2})[^$]*\$[A-Za-z_{(])")
_STYLE = re.compile(r' style="([^"<>]*)"(?=[^<>]*>)')


def mathematics_plugin(parser: MarkdownIt) -> None:
    parser.use(dollarmath_plugin, allow_labels=False)
    parser.inline.ruler.at("math_inline", _inline)
    for kind in ("math_inline", "math_inline_double", "math_block"):
        parser.add_render_rule(
            kind, lambda _, tokens, index, *__: typeset(tokens[index].content, tokens[index].markup)
        )


def _inline(state: StateInline, silent: bool) -> bool:
    return not _NO_FORMULA.match(state.src, state.pos) and _BETWEEN_DOLLARS(state, silent)


def typeset(tex: str, dollars: str = "$$") -> str:
    """A formula that cannot be typeset is shown as it was written."""
    try:
        made = _CONVERTER.convert_with_local_state(tex, displaystyle=dollars == "$$")
    except LatexError as error:
        return f'<code title="{escape(str(error))}">{dollars}{escape(tex)}{dollars}</code>'
    return _STYLE.sub(_as_class, made)


def _as_class(style: re.Match[str]) -> str:
    """The page's policy allows no inline style. Only how columns align matters to the sense."""
    side = re.search("text-align: *(left|right)", style[1])
    return f' class="{side[1]}"' if side else ""
