"""The text of Word, Excel and PowerPoint files. What is inside a file says which it is."""

import datetime
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import docx.opc.package
import docx.oxml
import pptx
import pptx.shapes.group
import python_calamine

from kbfs.extraction.results import Lines, Result, Unreadable
from kbfs.model.texts import SECTION

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_CHARACTERS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
# A paragraph's settings, what a tracked change has removed, and a drawing's copy for old programs.
_UNSEEN = {f"{_W}pPr", f"{_W}del", f"{_W}moveFrom"}
_UNSEEN.add("{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback")
_BESIDE_THE_BODY = ("footnotes", "endnotes", "comments", "header", "footer")
_OFFICE_NAMES = (b"[Content_Types].xml", b"_rels/.rels", b"docProps/", b"word/", b"xl/", b"ppt/")


def read_zip(file: IO[bytes]) -> Result:
    try:
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
            kind, manifest = (
                archive.read(name) if name in names else b""
                for name in ("mimetype", "META-INF/manifest.xml")
            )
    except zipfile.BadZipFile:
        file.seek(30)  # where the first member's name is
        raise Unreadable("broken" if file.read(32).startswith(_OFFICE_NAMES) else "other") from None
    file.seek(0)
    paths = [name.lower().replace("\\", "/") for name in names]
    if "[content_types].xml" in paths:
        for pattern, read in (("word/", _word), ("ppt/", _slides), ("xl/|.*workbook", _workbook)):
            if any(re.match(pattern, path) for path in paths):
                return read(file)
    if b"encryption-data" in manifest:
        raise Unreadable("encrypted")
    if kind.endswith(b"opendocument.spreadsheet"):
        return _workbook(file)
    raise Unreadable("unsupported" if b"opendocument" in kind or b"epub" in kind else "other")


def read_ole(file: IO[bytes]) -> Result:
    """Office keeps an encrypted file in the container of its old formats."""
    data = file.read()

    def has(*streams: str) -> bool:
        return any(f"{name}\0".encode("utf-16-le") in data for name in streams)

    if has("EncryptedPackage"):
        raise Unreadable("encrypted")
    if has("WordDocument", "PowerPoint Document"):
        raise Unreadable("unsupported")
    if not has("Workbook", "WORKBOOK", "Book", "BOOK"):
        raise Unreadable("other")
    file.seek(0)
    return _workbook(file)


def _word(file: IO[bytes]) -> Result:
    """A Word file has no pages until it is laid out, so its parts are its headings' sections. This
    walks the XML, as python-docx's paragraphs leave out text boxes and tracked insertions."""
    main: Any = docx.opc.package.OpcPackage.open(file).main_document_part
    related = [
        (each.reltype.rpartition("/")[2], each.target_part)
        for each in main.rels.values()
        if not each.is_external
    ]

    def roots(kind: str) -> list[Any]:
        return [docx.oxml.parse_xml(part.blob) for name, part in related if name == kind]

    levels = {
        style.get(f"{_W}styleId"): int(name[-1])
        for root in roots("styles")
        for style in root.iter(f"{_W}style")
        if (name := _value(style, f"{_W}name").lower())[:-1] == "heading " and name[-1].isdecimal()
    }
    lines, body = Lines(), docx.oxml.parse_xml(main.blob)
    if not body.tag.startswith(_W):  # Strict Open XML
        raise Unreadable("unsupported")
    _add_blocks(lines, body, levels)
    for kind in _BESIDE_THE_BODY:
        if texts := [*filter(str.strip, dict.fromkeys(map(_text_in, roots(kind))))]:
            lines.start(kind)
            lines.add("\n".join(texts))
    return lines.result()


def _value(element: Any, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get(f"{_W}val", "")


def _add_blocks(lines: Lines, element: Any, levels: dict[str, int]) -> None:
    for child in element:
        if child.tag == f"{_W}tr":
            lines.add_row([_text_in(each) for each in child if each.tag in (f"{_W}tc", f"{_W}sdt")])
        elif child.tag == f"{_W}p":
            text, level = _text_in(child), levels.get(_value(child, f"{_W}pPr/{_W}pStyle"))
            if level and text.strip():
                lines.start(SECTION + text, f"{'#' * min(level, 6)} {text}")
            else:
                lines.add(text)
        elif child.tag not in _UNSEEN:
            _add_blocks(lines, child, levels)


def _text_in(element: Any) -> str:
    if element.tag in _UNSEEN:
        return ""
    if str(element.tag).endswith("}t"):  # of a run, or of a formula
        return element.text or ""
    inner = _CHARACTERS.get(element.tag) or "".join(map(_text_in, element))
    return f"\n{inner}\n" if element.tag == f"{_W}p" else inner


def _workbook(file: IO[bytes]) -> Result:
    try:
        return _sheets(python_calamine.CalamineWorkbook.from_filelike(file))
    except python_calamine.PasswordError:
        raise Unreadable("encrypted") from None
    except python_calamine.CalamineError as error:
        raise Unreadable("too large" if "limit exceeded" in str(error) else "broken") from None


def _sheets(workbook: python_calamine.CalamineWorkbook) -> Result:
    lines = Lines()
    for sheet in workbook.sheets_metadata:
        if sheet.typ == python_calamine.SheetTypeEnum.WorkSheet:
            lines.start(f"sheet {sheet.name}", sheet.name)
            for row in workbook.get_sheet_by_name(sheet.name).to_python():
                lines.add_row([*map(_cell, row)])
    return lines.result()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that Excel keeps
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    return str(value).upper() if isinstance(value, bool) else str(value)


def _slides(file: IO[bytes]) -> Result:
    lines = Lines()
    for number, slide in enumerate(pptx.Presentation(file).slides, 1):
        lines.start(f"slide {number}")
        for shape in _shapes(slide.shapes):
            if shape.has_text_frame:
                lines.add(shape.text_frame.text)
            for row in shape.table.rows if getattr(shape, "has_table", False) else ():
                lines.add_row([cell.text for cell in row.cells])
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            lines.add(notes.text)
    return lines.result()


def _shapes(shapes: Iterable[Any]) -> Iterator[Any]:
    for shape in shapes:
        if isinstance(shape, pptx.shapes.group.GroupShape):
            yield from _shapes(shape.shapes)
        else:
            yield shape
