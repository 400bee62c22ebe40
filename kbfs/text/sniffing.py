"""Tells text from binary content."""

import re

from kbfs.text.encoding import is_wide

_PDF_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-\d\.\d *[\r\n%]")


def is_text(data: bytes) -> bool:
    """Whether bytes can be edited as lines. A PDF or an `ar` archive may have no NUL, but it
    records offsets, which any edit would break."""
    return b"\0" not in data and not data.startswith(b"!<arch>\n") and not _is_pdf(data)


def _is_pdf(data: bytes) -> bool:
    """PDF readers accept a header anywhere in the first kilobyte, but a text may quote one too."""
    head = data[:1024]
    return b"%PDF-" in head and (
        data[-32:].rstrip().endswith(b"%%EOF") or bool(_PDF_HEADER.match(head))
    )


def is_binary(data: bytes) -> bool:
    """Whether bytes cannot be shown as text. UTF-16 can be shown, though it is not merged."""
    return not is_text(data) and not is_wide(data)
