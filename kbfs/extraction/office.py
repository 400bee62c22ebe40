"""The text of Word, Excel and PowerPoint files. What is inside a file says which it is."""

import contextlib
import datetime
import re
import zipfile
from typing import IO, Any

import docx.opc.package
import docx.oxml
import pptx.package
import python_calamine

from kbfs.extraction.results import Lines, Result, Unreadable
from kbfs.model.texts import SECTION

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_P = "{http://schemas.openxmlformats.org/presentationml/2006/main}"
_X = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_CHARACTERS = {f"{_W}tab": "\t", f"{_W}noBreakHyphen": "-"}
_CHARACTERS |= dict.fromkeys((f"{_W}br", f"{_W}cr", f"{_A}br"), "\n")
_PARAGRAPHS = (f"{_W}p", f"{_A}p", f"{_P}cm", f"{_X}comment")
_CELLS = (f"{_W}tc", f"{_W}sdt", f"{_A}tc")
_DRAWN = ("diagramData", "chart")  # the first is SmartArt
# A paragraph's settings, what a tracked change has removed, and a drawing's copy for old programs.
_UNSEEN = {f"{_W}pPr", f"{_W}del", f"{_W}moveFrom"}
_UNSEEN.add("{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback")
_BESIDE_THE_BODY = ("footnotes", "endnotes", "comments", "header", "footer")
# A threaded comment is in `comments` too, for old programs.
_BESIDE_THE_SHEETS = {
    "drawings": r"xl/(drawings/drawing|diagrams/data|charts/chart)\d+\.xml",
    "comments": r"xl/comments(/comment)?\d+\.xml",
}
# Members of the files of Visio, of XPS, and of Pages, Numbers and Keynote.
_UNSUPPORTED = re.compile(r"visio/document\.xml|[^/]*\.fdseq$|index/document\.iwa")
_OF_OUTLOOK = "__properties_version1.0"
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
    is_document = b"opendocument" in kind or b"epub" in kind or any(map(_UNSUPPORTED.match, paths))
    raise Unreadable("unsupported" if is_document else "other")


def read_ole(file: IO[bytes]) -> Result:
    """Office keeps an encrypted file in the container of its old formats."""
    data = file.read()

    def has(*streams: str) -> bool:
        return any(f"{name}\0".encode("utf-16-le") in data for name in streams)

    if has("EncryptedPackage"):
        raise Unreadable("encrypted")
    if has("WordDocument", "PowerPoint Document", "VisioDocument", _OF_OUTLOOK):
        raise Unreadable("unsupported")
    if not has("Workbook", "WORKBOOK", "Book", "BOOK"):
        raise Unreadable("other")
    file.seek(0)
    return _workbook(file)


def _word(file: IO[bytes]) -> Result:
    """A Word file has no pages until it is laid out, so its parts are its headings' sections. This
    walks the XML, as python-docx's paragraphs leave out text boxes and tracked insertions."""
    main: Any = docx.opc.package.OpcPackage.open(file).main_document_part
    levels = {
        style.get(f"{_W}styleId"): int(name[-1])
        for root in _roots(main, "styles")
        for style in root.iter(f"{_W}style")
        if (name := _value(style, f"{_W}name").lower())[:-1] == "heading " and name[-1].isdecimal()
    }
    lines, body = Lines(), docx.oxml.parse_xml(main.blob)
    if not body.tag.startswith(_W):  # Strict Open XML
        raise Unreadable("unsupported")
    _add_blocks(lines, body, levels)
    _add_beside(lines, "drawings", _roots(main, *_DRAWN))
    for kind in _BESIDE_THE_BODY:
        _add_beside(lines, kind, _roots(main, kind))
    return lines.result()


def _roots(part: Any, *kinds: str) -> list[Any]:
    """The XML of the parts of these kinds that a part refers to."""
    return [
        docx.oxml.parse_xml(each.target_part.blob)
        for each in part.rels.values()
        if not each.is_external and each.reltype.rpartition("/")[2] in kinds
    ]


def _add_beside(lines: Lines, place: str, roots: list[Any]) -> None:
    if texts := [*filter(str.strip, dict.fromkeys(map(_text_in, roots)))]:
        lines.start(place)
        lines.add("\n".join(texts))


def _value(element: Any, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get(f"{_W}val", "")


def _add_blocks(lines: Lines, element: Any, levels: dict[str, int]) -> None:
    for child in element:
        if child.tag in (f"{_W}tr", f"{_A}tr"):
            lines.add_row([_text_in(each) for each in child if each.tag in _CELLS])
        elif child.tag in _PARAGRAPHS:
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
    if str(element.tag).endswith("}t") or element.tag == f"{_P}text":  # a run, formula or comment
        return element.text or ""
    inner = _CHARACTERS.get(element.tag) or "".join(map(_text_in, element))
    return f"\n{inner}\n" if element.tag in _PARAGRAPHS else inner


def _workbook(file: IO[bytes]) -> Result:
    try:
        lines = _sheets(python_calamine.CalamineWorkbook.from_filelike(file))
    except python_calamine.PasswordError:
        raise Unreadable("encrypted") from None
    except python_calamine.CalamineError as error:
        raise Unreadable("too large" if "limit exceeded" in str(error) else "broken") from None
    # calamine reads only cells. An xls is no archive, and a flaw here must not cost the cells.
    with contextlib.suppress(zipfile.BadZipFile, SyntaxError), zipfile.ZipFile(file) as archive:
        for place, pattern in _BESIDE_THE_SHEETS.items():
            names = [name for name in archive.namelist() if re.fullmatch(pattern, name)]
            _add_beside(lines, place, [docx.oxml.parse_xml(archive.read(name)) for name in names])
    return lines.result()


def _sheets(workbook: python_calamine.CalamineWorkbook) -> Lines:
    lines = Lines()
    for sheet in workbook.sheets_metadata:
        if sheet.typ == python_calamine.SheetTypeEnum.WorkSheet:
            lines.start(f"sheet {sheet.name}", sheet.name)
            for row in workbook.get_sheet_by_name(sheet.name).to_python():
                lines.add_row([*map(_cell, row)])
    return lines


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that Excel keeps
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    return str(value).upper() if isinstance(value, bool) else str(value)


def _slides(file: IO[bytes]) -> Result:
    """This walks the XML, as python-pptx's shapes leave out any that has a formula. Its
    `Presentation` refuses shows and templates."""
    main: Any = pptx.package.Package.open(file).main_document_part
    lines = Lines()
    for number, slide in enumerate(main.presentation.slides, 1):
        lines.start(f"slide {number}")
        for root in (slide.element, *_roots(slide.part, *_DRAWN, "comments")):
            _add_blocks(lines, root, {})
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            lines.add(notes.text)
    return lines.result()
