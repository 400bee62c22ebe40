"""Gives a text the line endings and the BOM of the version that it was made from. Neither a browser
nor a model keeps those."""

import re
from codecs import BOM_UTF8
from collections import Counter

from kbfs.core.alignment import hunks

_ENDING = re.compile(rb"\r\n|\r|\n")


def keeping(text: bytes, like: bytes) -> bytes:
    """Each line that is unchanged keeps its ending, and the others get the commonest."""
    mark = BOM_UTF8 if like.startswith(BOM_UTF8) else b""
    if b"\r" not in like and b"\r" not in text:
        return mark + text
    like = like.removeprefix(mark)
    old, endings = _ENDING.split(like), _ENDING.findall(like)
    new = _ENDING.split(text)
    usual = Counter(endings).most_common(1)[0][0] if endings else b"\n"
    if len(set(endings)) < 2:
        return mark + usual.join(new)
    kept, done = [], 0
    endings.append(usual)
    for start, end, lines in hunks(old, new):
        kept += endings[done:start] + [usual] * len(lines)
        done = end
    kept += endings[done:]
    kept[-1] = b""
    parts: list[bytes] = []
    for line, ending in zip(new, kept, strict=True):
        # A lone CR and then an empty line's LF would read as one ending.
        joins = not line and ending == b"\n" and parts and parts[-1].endswith(b"\r")
        parts.append(line + (b"\r\n" if joins else ending))
    return mark + b"".join(parts)
