"""Adds lines to the end of a text, and takes them out again, whatever others did meanwhile."""

from kbfs.text import encoding, merge, sniffing
from kbfs.text.alignment import earliest_hunks
from kbfs.text.lines import Text
from kbfs.text.outline import first_written, indent

TAIL = 4096  # bytes, from which an append learns the line endings


def addition(head: bytes, tail: bytes, content: str) -> bytes:
    """The bytes that append `content`, on a line of its own, to a document that starts with `head`
    and ends with `tail`. Raises `UnicodeEncodeError` if its encoding cannot hold the text."""
    codec = encoding.codec_to_keep(head)
    end = tail.decode(codec, "replace").removeprefix(encoding.BOM)
    lines = "\n" * (content != "" and end[-1:] not in "\n") + encoding.plain(content)
    is_crlf = 2 * end.count("\r\n") > end.count("\n")
    return (lines.replace("\n", "\r\n") if is_crlf else lines).encode(codec, "surrogateescape")


def appended(was: bytes, new: bytes, stored: bytes) -> bytes | None:
    """`stored` with what `new` has added to the end of `was`, or None if it does not fit."""
    added = new[len(was) :]
    are_texts = [not sniffing.is_binary(each) for each in (new, stored)]
    if not all(are_texts):
        return None if any(are_texts) else stored + added
    codec = encoding.codec_of(new) if encoding.is_wide(new) else encoding.codec_to_keep(added)
    try:
        content = encoding.plain(added.decode(codec, "surrogateescape"))
        if was and not was.endswith("\n".encode(codec)):
            content = content.removeprefix("\n")  # that only ended the last line of `was`
        return stored + addition(stored, stored[-TAIL:], content)
    except UnicodeError:
        return None


def taken_back(before: bytes, after: bytes, stored: bytes) -> bytes | None:
    """`stored` without the change from `before` to `after`, or None if later changes clash with
    that. If the change was an append, lines appended after it stay, however alike the two are."""
    if not after.startswith(before):
        return merge.merge(after, stored, before)
    if encoding.is_wide(before) and stored.startswith(after):
        return appended(after, stored, before)
    left, now = Text.of(after), Text.of(stored)
    changes = earliest_hunks(left.lines, now.lines) if sniffing.is_text(stored) else []
    if not changes or changes[-1].start < len(left.lines):
        return merge.merge(after, stored, before)
    later = changes[-1].lines
    first, own = first_written(later), left.lines[len(Text.of(before).lines) :]
    if first and any(line.strip() and indent(line) < indent(first) for line in own):
        return None  # the later lines belong under one that would go
    earlier = Text(now.lines[: len(now.lines) - len(later)], now.bom)
    if (merged := merge.merge(after, bytes(earlier), before)) is None:
        return None
    rest = Text.of(merged)
    return bytes(Text(rest.lines + later, rest.bom, now.lacks))
