"""A plugin for MkDocs' indented blocks: `!!! note "Title"`, `??? note` and `=== "Tab"`.

It only finds them. `callouts` and `tabs` give them their shape. mdit-py-plugins has a rule for the
first two, but it takes any line that starts with `???`, and ends a block at two blank lines.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

_OPENING = re.compile(
    r'(?P<mark>!!!|\?\?\?\+?) ?(?P<kind>[\w-]{1,40})(?: inline(?: end)?)?(?: +"(?P<title>.*)")?'
    r'|(?P<tab>===[!+]{0,2}) +"(?P<label>.+)"'
)
_INDENT = 4


def indented_plugin(parser: MarkdownIt) -> None:
    ends = ["paragraph", "reference", "blockquote", "list"]
    parser.block.ruler.before("fence", "indented", _indented, {"alt": ends})


def _indented(state: StateBlock, first: int, last: int, silent: bool) -> bool:
    line = state.src[state.bMarks[first] + state.tShift[first] : state.eMarks[first]]
    if state.is_code_block(first) or not (match := _OPENING.fullmatch(line.rstrip())):
        return False
    if silent:
        return True
    indent, end = state.sCount[first] + _INDENT, first + 1
    while end < last and (state.isEmpty(end) or state.sCount[end] >= indent):
        end += 1
    name = "tab" if match["tab"] else "admonition"
    state.push(f"{name}_open", "div", 1).meta = match.groupdict()
    outer, state.blkIndent, state.lineMax = (state.blkIndent, state.lineMax), indent, end
    state.md.block.tokenize(state, first + 1, end)
    (state.blkIndent, state.lineMax), state.line = outer, end
    state.push(f"{name}_close", "div", -1)
    return True
