"""A PDF's text, page by page."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import IO, Any

import pypdfium2
from pypdfium2 import raw

from kbfs.extraction.results import Lines, Result, Unreadable, cleaned

_FIELDS = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)


def read(file: IO[bytes]) -> Result:
    try:
        document = pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise Unreadable("encrypted" if is_locked else "broken") from None
    lines, has_text = Lines(), False
    with contextlib.closing(document):
        document.init_forms()
        for index in range(len(document)):
            lines.start(f"page {index + 1}")
            with contextlib.closing(document[index]) as page:
                # PDFium joins a word that a hyphen cuts at a line's end, and leaves a mark there,
                # which `Lines` drops.
                lines.add(text := page.get_textpage().get_text_range())
                has_text = has_text or bool(cleaned(text))
                lines.add("\n".join(_written_on(page, document.formenv)))
    if not has_text:  # a note on a scan does not make it readable
        raise Unreadable("scanned")
    return lines.result()


def _written_on(page: Any, form: Any) -> Iterator[str]:
    """What people have typed into a page's fields and comments, which is no part of its text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(note)
        if kind == raw.FPDF_ANNOT_WIDGET:
            if form and raw.FPDFAnnot_GetFormFieldType(form, note) in _FIELDS:
                yield _string(raw.FPDFAnnot_GetFormFieldValue, form, note)
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            yield _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
        raw.FPDFPage_CloseAnnot(note)


def _string(get: Callable[..., int], *of: object) -> str:
    """PDFium tells a string's size, and then fills a buffer with it and a closing NUL."""
    buffer = ctypes.create_string_buffer(size := get(*of, None, 0))
    get(*of, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
