"""What a base refuses to store."""

from typing import NamedTuple

CONTEXT = 2048  # how far before new text a term or a secret may begin


class Rules(NamedTuple):
    deny: tuple[str, ...]
    block_secrets: bool


class Breach(NamedTuple):
    rule: str  # in words. It names a term, but never quotes the text.
    line: int
