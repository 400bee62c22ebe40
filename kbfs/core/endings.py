"""Gives a text the line endings and the BOM of the version that it was made from. Neither a browser
nor a model keeps those."""

import re
from codecs import BOM_UTF8
from collections import Counter

from kbfs.core.alignment import hunks

# A browser takes a lone CR for a line's end too. To a model it is a character like any other.
OF_A_BROWSER = re.compile(rb"\r\n|\r|\n")
OF_A_MODEL = re.compile(rb"\r?\n")


def keeping(text: bytes, like: bytes, ending_of: re.Pattern[bytes]) -> bytes:
    """Each line that is unchanged or edited keeps its ending, and new ones get the commonest. The
    text's own lines end in a line feed alone."""
    mark = BOM_UTF8 if like.startswith(BOM_UTF8) else b""
    like = like.removeprefix(mark)
    if b"\r" not in like:
        return mark + text
    old, endings, new = ending_of.split(like), ending_of.findall(like), text.split(b"\n")
    usual = Counter(endings).most_common(1)[0][0] if endings else b"\n"
    if len(set(endings)) < 2:
        return mark + usual.join(new)
    kept, done = [], 0
    endings.append(usual)
    for start, end, lines in hunks(old, new):
        kept += endings[done:start] + (endings[start:end] + [usual] * len(lines))[: len(lines)]
        done = end
    kept += endings[done:]
    kept[-1] = b""
    parts: list[bytes] = []
    for line, ending in zip(new, kept, strict=True):
        # A lone CR and then an empty line's LF would read as one ending.
        joins = not line and ending == b"\n" and parts and parts[-1].endswith(b"\r")
        parts.append(line + (b"\r\n" if joins else ending))
    return mark + b"".join(parts)
