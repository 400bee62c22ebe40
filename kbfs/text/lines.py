"""A document's bytes as lines."""

import io
from codecs import BOM_UTF8
from typing import NamedTuple

Lines = list[bytes]


def split_lines(data: bytes) -> Lines:
    """Splits bytes into lines that keep their endings. Only a line feed ends one, as in git."""
    return io.BytesIO(data).readlines()


class Text(NamedTuple):
    """A text prepared for comparing. Its BOM is set aside and a missing final newline is added, so
    its first and last lines stay equal to themselves when lines are put before or after them."""

    lines: Lines
    bom: bytes = b""
    lacks: bytes = b""  # the final newline that was added, if any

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
        """The lines, less an unterminated last one, which may have been cut in the middle."""
        return self.lines[:-1] if self.lacks else self.lines

    def __bytes__(self) -> bytes:
        return self.bom + b"".join(self.lines).removesuffix(self.lacks)
