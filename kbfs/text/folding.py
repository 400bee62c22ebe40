"""Takes case and accents out of a text, as `kbfs.lowered` and `kbfs.unaccented` do in the store."""

import bisect
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable

_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")
_ACCENT = re.compile("[\u0300-\u036f]")
# Letters that have no accent to lose, and the marks that editors put for those on the keyboard.
_PLAIN = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u2010\u2011\u2013", "-")
)


def folded(text: str) -> str:
    """A text without case or accents. Each character folds by itself, so it may be cut anywhere."""
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda found: _folded(found[0]), text)
    return text.lower()


def unfolding(text: str) -> Callable[[int], int]:
    """Gives a function that maps an offset in `folded(text)` back to an offset in `text`."""
    if text.isascii():
        return lambda at: at
    ends = [*itertools.accumulate(len(_folded(character)) for character in text)]
    return functools.partial(bisect.bisect, ends)


@functools.lru_cache(maxsize=2**16)
def _folded(character: str) -> str:
    if character.isalnum():  # a symbol such as ™ must not become letters
        character = unicodedata.normalize("NFKD", character)
    return _ACCENT.sub("", character).casefold().lower().translate(_PLAIN)
