"""Between a document's bytes and the plain text that a model reads and edits. All of it is pure."""

import contextlib
import re
from collections.abc import Callable, Iterator

from kbfs.model.errors import Invalid
from kbfs.model.names import Ref
from kbfs.text import appending, codec, encoding, sniffing

_LINES_NAMED = 10
_SCRIPT = re.compile(r"#! */")


def shown(ref: Ref, data: bytes) -> str:
    _check_is_text(ref, data)
    return encoding.plain(codec.as_text(data))


def changed(ref: Ref, data: bytes, change: Callable[[str], str]) -> bytes:
    """Applies a change of the plain text, and keeps the encoding, the BOM and the line endings."""
    _check_is_text(ref, data)
    new = change(encoding.plain(_decoded(ref, data)))
    with _encoding(ref):
        return codec.encoded(new.removeprefix(encoding.BOM), data)


def rewritten(ref: Ref, data: bytes, content: str) -> bytes:
    """Encodes a whole new text like the document that it replaces. A script keeps the line endings
    that it is given, since one with CRLF does not run."""
    if sniffing.is_binary(data):
        return content.encode()
    if _SCRIPT.match(content):
        with _encoding(ref):
            return codec.encoded(content, data, None)

    def change(plain: str) -> str:
        # A CR at the end of a line is half of a CRLF, unless the model was shown it there.
        old, (*lines, last) = set(plain.split("\n")), content.split("\n")
        return "\n".join([*(x if x in old else x.removesuffix("\r") for x in lines), last])

    return changed(ref, data, change)


def addition(ref: Ref, head: bytes, tail: bytes, content: str) -> bytes:
    """The bytes that append a text, on a line of its own, to a document that starts and ends so."""
    _check_is_text(ref, head)
    with _encoding(ref):
        return appending.addition(head, tail, content)


def _check_is_text(ref: Ref, data: bytes) -> None:
    if sniffing.is_binary(data):
        raise Invalid(f"{ref} is binary, and these tools show and edit only text.")


def _decoded(ref: Ref, data: bytes) -> str:
    name = encoding.codec_to_keep(data)
    try:
        return data.decode(name, "strict" if encoding.is_wide(data) else "surrogateescape")
    except UnicodeDecodeError:
        raise Invalid(f"{ref} is damaged {name} text, so it cannot be changed safely.") from None


@contextlib.contextmanager
def _encoding(ref: Ref) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        raise Invalid(
            f'{ref} is Windows-1252 text, which has no "{error.object[error.start]}"; leave that '
            "character out, or write all of the document with exact=true, which makes it UTF-8."
        ) from None


def replaced(ref: Ref, plain: str, old: str, new: str, *, every: bool) -> tuple[str, int, int]:
    """The text after an edit, how many places changed, and the line of the first."""
    if old != new and encoding.plain(old) == encoding.plain(new):
        raise Invalid(
            "Nothing was changed: an edit keeps line endings and the BOM. To change those, write "
            "all of the document with exact=true."
        )
    old, new = encoding.plain(old), new.replace("\r\n", "\n")
    if not old:
        raise Invalid("`old` is empty; quote the text to replace, or use append to add text.")
    first = plain.find(old)
    if first < 0:
        raise Invalid(f"Nothing was changed: {ref} does not contain `old`. {_near(plain, old)}")
    if not every and plain.find(old, first + 1) >= 0:
        raise Invalid(
            f"Nothing was changed: `old` is in {ref} more than once, at {_lines_with(plain, old)}. "
            "Quote more of the text around the one that you mean, or set replace_all."
        )
    return plain.replace(old, new), plain.count(old), plain.count("\n", 0, first) + 1


def _lines_with(plain: str, old: str) -> str:
    starts, at = list[int](), plain.find(old)
    while at >= 0 and len(starts) < _LINES_NAMED:
        starts.append(at)
        at = plain.find(old, at + 1)
    lines = dict.fromkeys(str(plain.count("\n", 0, start) + 1) for start in starts)
    return f"line{'s' * (len(lines) > 1)} {', '.join(lines)}{' and more' * (at >= 0)}"


def _near(plain: str, old: str) -> str:
    """The likeliest reason why a text was not found, with the next step."""
    rows = [row for row in old.split("\n") if row.strip()]
    if rows and all(row.partition("\t")[0].strip().isdigit() for row in rows):
        return "Leave out the line numbers that read shows."
    if old.strip() and " ".join(old.split()) in " ".join(plain.split()):
        return "It has those words with other spaces or line breaks; read it, and quote it exactly."
    if len(rows) > 1 and rows[0] in plain:
        return (
            f"Its first line is at {_lines_with(plain, rows[0])}, but the rest differs; read "
            "there, and quote the text as it is now."
        )
    return "Someone may have changed it; read it again, and quote the text as it is now."
