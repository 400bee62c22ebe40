"""Obsidian's additions to Markdown, as a plugin: wiki-links, embeds and block ids."""

import itertools
import re

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

_WIKI_LINK = re.compile(r"(!?)\[\[([^][\n]{1,1000})\]\](?!\()")
_BLOCK_ID = re.compile(r"(?:^|\s|(?<=\]\]))(\^[A-Za-z0-9-]{1,100})$")


def obsidian_plugin(parser: MarkdownIt) -> None:
    parser.inline.ruler.before("link", "wiki_link", _wiki_link)
    parser.core.ruler.before("inline", "block_ids", _block_ids)


def _wiki_link(state: StateInline, silent: bool) -> bool:
    """Makes one token of `[[target#heading|label]]`, or of the same after a `!`."""
    match = _WIKI_LINK.match(state.src, state.pos, state.posMax)
    if not match or not match[2].strip(" |#") or (state.linkLevel and not match[1]):
        return False
    if not silent:
        token = state.push("embed" if match[1] else "wiki_link", "", 0)
        target, _, label = match[2].partition("|")
        token.info, token.content = target.removesuffix("\\").strip(), label.strip()
    state.pos = match.end()
    return True


def _block_ids(state: StateCore) -> None:
    """`^id` at a paragraph's end names it. Alone in a paragraph, it names the block before."""
    opened: dict[int, list[Token]] = {}  # the last two blocks that began at each level
    for before, token in itertools.pairwise([Token("start", "", 0), *state.tokens]):
        if token.nesting >= 0:
            opened[token.level] = [*opened.get(token.level, ())[-1:], token]
        is_paragraph = token.type == "inline" and before.type == "paragraph_open"
        if is_paragraph and (match := _BLOCK_ID.search(token.content[-102:])):
            token.content = token.content.removesuffix(match[1]).rstrip()
            block = before if token.content else opened[before.level][0]
            if block.hidden:  # a tight list has no paragraphs
                block = opened[block.level - 1][-1]
            block.attrs.setdefault("id", match[1].lower())
