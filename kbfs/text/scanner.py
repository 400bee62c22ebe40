"""Checks text against a base's deny-list and its rule on secrets, whole or a block at a time."""

import codecs
import functools
import re
from collections import Counter
from collections.abc import Iterator

from kbfs.model.access import CONTEXT, Breach, Rules
from kbfs.model.redaction import DOUBTFUL, Sought
from kbfs.text.encoding import WESTERN, codec_of, is_wide
from kbfs.text.in_words import Doubts, InWords
from kbfs.text.secrets import secrets_in
from kbfs.text.terms import Terms, squashed

_LEGIBLE = re.compile(r"[ -~\t\r\n]{8,}")
_ILLEGIBLE = re.compile("[\1-\x08\x0e-\x1f\x7f\ufffd]+")
_SHORTEST_IN_BINARY = 4  # noise has every shorter term
_LAST_WORD = re.compile(r"\S*")


@functools.lru_cache(16)
def _terms(kind: type[Terms], terms: tuple[str, ...]) -> Terms:
    return kind(terms)


def breaches(rules: Rules, text: str) -> Iterator[Breach]:
    is_sought = isinstance(rules, Sought)
    for term, newlines in _terms(InWords if is_sought else Terms, rules.deny).find(text):
        yield Breach(f'the denied term "{term}"', newlines + 1)
    for _, newlines in _terms(Doubts, rules.deny).find(text) if is_sought else ():
        yield Breach(DOUBTFUL, newlines + 1)
    line, position = 1, 0
    for secret in sorted(secrets_in(text), key=lambda s: s.start) if rules.block_secrets else ():
        line, position = line + text.count("\n", position, secret.start), secret.start
        yield Breach(f"what looks like {secret.kind}", line)


class Scanner:
    """Scans one document in blocks. `head` is its start, which tells how it is encoded. The end of
    each block is kept as context, so that a term is found across two."""

    def __init__(self, rules: Rules, head: bytes) -> None:
        # Stricter than `sniffing.is_binary`, or a text could pass the rules by starting like a PDF.
        self._is_binary = b"\0" in head and not is_wide(head)
        codec, errors = ("utf-8", "replace") if self._is_binary else (codec_of(head), WESTERN)
        self._decode = codecs.getincrementaldecoder(codec)(errors).decode
        if self._is_binary:
            long = (t for t in rules.deny if len(squashed(t).encode()) >= _SHORTEST_IN_BINARY)
            rules = rules._replace(deny=tuple(long))
        self._rules = rules
        self._context = self._unread = ""
        self._lines = 0  # before the context

    def pass_over(self, data: bytes) -> None:
        """Takes bytes that are stored already as context. A breach that begins in them counts only
        if it ends after them."""
        self._advance(self._context + self._text(data, is_last=False))

    def feed(self, data: bytes, *, is_last: bool) -> list[Breach]:
        """Gives the breaches in the next block. Its last word may go on, so it waits for the next
        block, unless this is the last."""
        text = self._unread + self._text(data, is_last=is_last)
        if not text:
            return []
        open_word = None if is_last else _LAST_WORD.match(text[: -CONTEXT - 1 : -1])
        cut = len(text) - (open_word.end() if open_word else 0)
        text, self._unread = self._context + text[:cut], text[cut:]
        found = Counter(breaches(self._rules, text))
        if found:
            found -= Counter(breaches(self._rules, self._context))
        new = [each._replace(line=each.line + self._lines) for each in found]
        self._advance(text)
        return sorted(new, key=lambda breach: breach.line)

    def _advance(self, text: str) -> None:
        self._lines += text.count("\n", 0, max(len(text) - CONTEXT, 0))
        self._context = text[-CONTEXT:]

    def _text(self, data: bytes, *, is_last: bool) -> str:
        text = self._decode(data, is_last)
        if not self._is_binary:
            return text
        if isinstance(self._rules, Sought):  # without its NULs, ASCII in UTF-16 is legible too
            return _ILLEGIBLE.sub(" 0 ", text.replace("\0", ""))
        return " 0 ".join(_LEGIBLE.findall(text))
