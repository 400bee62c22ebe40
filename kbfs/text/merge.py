"""The three-way merge of lines. Bytes go through unchanged, line endings included."""

from collections import Counter

from kbfs.text.alignment import earliest_hunks
from kbfs.text.encoding import codec_to_keep
from kbfs.text.lines import Lines, Text
from kbfs.text.regions import changed, regions_of
from kbfs.text.sniffing import is_text

MAX_SIZE = 8 * 1024 * 1024


def is_too_large(*sizes: int) -> bool:
    return max(sizes) > MAX_SIZE


def merge(basis: bytes, stored: bytes, new: bytes) -> bytes | None:
    """Both sides' changes, or None if they clash."""
    if stored in (basis, new):
        return new
    if new == basis:
        return stored
    if not all(is_text(data) and len(data) <= MAX_SIZE for data in (basis, stored, new)):
        return None
    if not (stored.isascii() or new.isascii()) and codec_to_keep(stored) != codec_to_keep(new):
        return None
    texts = Text.of(basis), Text.of(stored), Text.of(new)
    lines = []
    for region in regions_of(*texts):
        if (merged := region.merged) is None:
            return None
        lines += merged
    return bytes(_in_form(lines, *texts))


def marked(basis: bytes, stored: bytes, new: bytes, stored_name: str, new_name: str) -> bytes:
    """The merge with git's markers around each clash, in the stored text's line ending. A byte
    order mark stays in front of them."""
    texts = Text.of(basis), Text.of(stored), Text.of(new)
    markers = f"<<<<<<< {stored_name}", "=======", f">>>>>>> {new_name}"
    first, middle, last = (marker.encode() + texts[1].ending for marker in markers)
    lines = []
    for region in regions_of(*texts):
        merged = region.merged
        lines += [first, *region.stored, middle, *region.new, last] if merged is None else merged
    text = _in_form(lines, *texts)
    return bytes(text._replace(lacks=b"") if lines[-1:] == [last] else text)


def replayed(basis: bytes, new: bytes, onto: bytes) -> bytes:
    """Makes the change from `basis` to `new` in another text, which may lack lines of the basis.
    It never clashes: the result has what the change added, and nothing else of `new`."""
    if basis in (new, onto):
        return changed(basis, onto, new)
    old, edited, target = Text.of(basis), Text.of(new), Text.of(onto)
    slots = [[line] for line in old.lines] + [[]]  # what becomes of each line, and of the end
    before: dict[int, Lines] = {}
    for text in (target, edited):
        for start, end, lines in earliest_hunks(old.lines, text.lines):
            if len(lines) == end - start:  # edited one by one, so a later edit replaces each
                slots[start:end] = [[line] for line in lines]
            else:
                slots[start:end] = [[]] * (end - start)
                before.setdefault(start, []).extend(lines)
    lines = [line for index, slot in enumerate(slots) for line in before.get(index, []) + slot]
    return bytes(_in_form(lines, old, target, edited))


def resembles(old: bytes, new: bytes) -> bool:
    """Whether `new` is likely an edit of `old`: it continues it, or has most of its lines."""
    before, after = Counter(old.split(b"\n")), Counter(new.split(b"\n"))
    shared = sum(len(line) * times for line, times in (before & after).items())
    return bool(old) and (new.startswith(old) or 2 * shared > len(old))


def _in_form(lines: Lines, old: Text, stored: Text, new: Text) -> Text:
    bom = changed(old.bom, stored.bom, new.bom)
    return Text(lines, bom, changed(old.lacks, stored.lacks, new.lacks))
