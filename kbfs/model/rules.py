"""What a base refuses to store."""

from typing import NamedTuple

CONTEXT = 2048  # how far before new text a term or a secret may begin


class Rules(NamedTuple):
    """A base's denied terms, and whether it refuses secrets."""

    deny: tuple[str, ...]
    block_secrets: bool


class Breach(NamedTuple):
    """A place where a text breaks a rule."""

    rule: str  # in words. It names a term, but never quotes the text.
    line: int
