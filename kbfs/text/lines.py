"""A document's bytes as lines."""

import io
from codecs import BOM_UTF8
from typing import NamedTuple

Lines = list[bytes]


def split_lines(data: bytes) -> Lines:
    """Each line keeps its ending. Only a line feed ends one, as in git."""
    return io.BytesIO(data).readlines()


class Text(NamedTuple):
    """A text as it is compared. Its BOM and its last line's lack of an ending are kept apart, so
    that the first and the last line stay the same lines when others come before or after them."""

    lines: Lines
    bom: bytes = b""
    lacks: bytes = b""  # the ending that its last line was given here

    @classmethod
    def of(cls, data: bytes) -> "Text":
        bom = BOM_UTF8 * data.startswith(BOM_UTF8)
        text = cls(split_lines(data.removeprefix(bom)), bom)
        if not text.lines or text.lines[-1].endswith(b"\n"):
            return text
        text.lines[-1] += (lacks := text.ending)
        return text._replace(lacks=lacks)

    @property
    def ending(self) -> bytes:
        """How its first line ends."""
        return b"\r\n" if self.lines and self.lines[0].endswith(b"\r\n") else b"\n"

    @property
    def ended_lines(self) -> Lines:
        """Without a last line that may have been cut in the middle."""
        return self.lines[:-1] if self.lacks else self.lines

    def __bytes__(self) -> bytes:
        return self.bom + b"".join(self.lines).removesuffix(self.lacks)
