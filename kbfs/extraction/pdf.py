"""A PDF's text, page by page."""

import contextlib
from typing import IO

import pypdfium2
from pypdfium2 import raw

from kbfs.extraction.results import Lines, Result, Unreadable


def read(file: IO[bytes]) -> Result:
    try:
        document = pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise Unreadable("encrypted" if is_locked else "broken") from None
    lines = Lines()
    with contextlib.closing(document):
        for index in range(len(document)):
            lines.start(f"page {index + 1}")
            with contextlib.closing(document[index]) as page:
                # PDFium joins a word that a hyphen cuts at a line's end, and leaves a mark there,
                # which `Lines` drops.
                lines.add(page.get_textpage().get_text_range())
    if not lines.has_text:
        raise Unreadable("scanned")
    return lines.result()
