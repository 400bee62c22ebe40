"""What the worker makes of each format, and of files that it cannot read."""

import datetime
import io
import zipfile

import docx
import pptx
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from kbfs.extraction import results
from kbfs.extraction.extractor import Extractor
from kbfs.model.texts import for_reading
from kbfs.store.source import InMemory
from tests.extraction import files
from tests.support import call


@pytest.fixture(scope="module")
def read():
    with Extractor.open() as worker:
        yield lambda data, container="zip": call(worker.read, InMemory(data), container)


def shown(result):
    assert result.cause is None
    return for_reading(result.data.decode(), result.parts, is_markup=result.is_markup).text


def test_a_pdf_has_its_pages_and_its_words_whole(read):
    result = read(files.pdf("Reunião at nine\nA reim-\nbursement", "", "Last"), "pdf")
    assert shown(result) == "[page 1]\nReunião at nine\nA reimbursement\n[page 2]\n[page 3]\nLast\n"


def test_a_pdf_has_what_is_typed_into_its_fields_and_comments(read):
    notes = b"".join(
        b"<</Type/Annot/Rect[9 9 99 30]/Subtype%b>>" % each
        for each in (
            b"/Widget/FT/Tx/T(name)/V(Jo\xe3o)",
            b"/Widget/FT/Btn/T(box)/V/Off",
            b"/Text/Contents(Ask Ann)",
        )
    )
    assert shown(read(files.pdf("Name:", notes=notes), "pdf")) == "[page 1]\nName:\nJoão\nAsk Ann\n"
    assert read(files.pdf("", notes=notes), "pdf").cause == "scanned"


def test_a_word_file_has_what_its_reader_sees(read):
    document = docx.Document()
    document.add_heading("Terms", 2)
    paragraph = document.add_paragraph("Pay in ")
    for xml in (
        "<w:del {}><w:r><w:delText>60</w:delText></w:r></w:del>",
        "<w:ins {}><w:r><w:t>30</w:t></w:r></w:ins>",
    ):
        paragraph._p.append(parse_xml(xml.format(nsdecls("w"))))  # noqa: SLF001
    first, second = document.add_table(1, 2).rows[0].cells
    first.text, second.text = "Fee", "ten\neuros"
    document.sections[0].footer.paragraphs[0].text = "Draft"
    result = read(files.saved(document))
    assert shown(result) == "## Terms\nPay in 30\nFee\tten euros\n[footer]\nDraft\n"
    assert [part.place for part in result.parts] == ["section Terms", "footer"]


def test_a_workbook_has_a_line_for_each_row(read):
    rows = [["Rent", 1200, 0.1 + 0.2], [], [datetime.date(2026, 3, 1), None, True]]
    assert shown(read(files.workbook(Costs=rows, Empty=[]))) == (
        "[sheet Costs]\nRent\t1200\t0.3\n2026-03-01\t\tTRUE\n[sheet Empty]\n"
    )


def test_slides_have_their_notes(read):
    result = read(files.slides("One", "Two", notes="Speak up"))
    assert shown(result) == "[slide 1]\nOne\n[slide 2]\nTwo\nSpeak up\n"


def edited(data, old, new):
    with zipfile.ZipFile(io.BytesIO(data)) as whole:
        assert any(old in whole.read(name) for name in whole.namelist())
        return files.archive({n: whole.read(n).replace(old, new) for n in whole.namelist()})


@pytest.mark.parametrize("kind", [b"slideshow", b"template"])
def test_shows_and_templates_are_read_as_slides(read, kind):
    deck = edited(files.slides("One"), b"presentation.main", kind + b".main")
    assert shown(read(deck)) == "[slide 1]\nOne\n"


def test_a_slide_has_its_tables_charts_and_shapes_with_a_formula(read):
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[5]).shapes
    shapes.title.text = "Growth\vby year"
    first, second = shapes.add_table(1, 2, 0, 0, 99, 99).table.rows[0].cells
    first.text, second.text = "Fee", "ten"
    (data := CategoryChartData()).categories = ["a"]
    data.add_series("b", [1])
    chart = shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 99, 99, data).chart
    chart.chart_title.text_frame.text = "Shares"
    # PowerPoint wraps such a shape, beside a picture of it for old programs.
    space = b"http://schemas.openxmlformats.org/markup-compatibility/2006"
    wrapped = edited(
        edited(
            files.saved(deck), b"<p:sp>", b'<AlternateContent xmlns="%b"><Choice><p:sp>' % space
        ),
        b"</p:sp>",
        b"</p:sp></Choice><Fallback><a:p><a:t>old</a:t></a:p></Fallback></AlternateContent>",
    )
    assert shown(read(wrapped)) == "[slide 1]\nGrowth\nby year\nFee\tten\nShares\n"


def test_a_workbook_has_its_text_boxes_and_comments(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet("A")
        sheet.insert_textbox("C3", "Read me")
        sheet.write_comment("A1", "Ask Ann")
        sheet.write_comment("A2", "Done")
    assert shown(read(file.getvalue())) == (
        "[sheet A]\n[drawings]\nRead me\n[comments]\nAsk Ann\nDone\n"
    )


def test_html_keeps_the_lines_of_its_source(read):
    result = read(files.HTML, "html")
    assert result.data.decode() == "\nMenu\n\nThe café serves cold soup.\vDaily.\n\n"
    assert shown(result) == "Menu\nThe café serves cold soup.\nDaily.\n"
    page = '<html><meta charset="koi8-r"><p\n>щи&#10;&amp;lt;\r\n<pre>\n  x</pre>'.encode("koi8-r")
    assert read(page, "html").data.decode() == "\nщи &lt;\n\n  x"


@pytest.mark.parametrize(
    ("cause", "container", "make"),
    [
        ("encrypted", "pdf", lambda: files.pdf("secret", encrypted=True)),
        ("encrypted", "ole", lambda: files.ENCRYPTED_OFFICE),
        ("scanned", "pdf", lambda: files.pdf("", "")),
        ("broken", "pdf", lambda: b"%PDF-1.7\nnothing more"),
        ("broken", "zip", lambda: files.word(A="b")[:3000]),
        ("broken", "zip", lambda: files.archive({"[Content_Types].xml": "<", "xl/a": ""})),
        ("unsupported", "ole", lambda: files.OLD_WORD),
        ("unsupported", "ole", lambda: files.OLE + "__properties_version1.0\0".encode("utf-16-le")),
        ("unsupported", "zip", lambda: files.archive({"Index/Document.iwa": ""})),
        ("unsupported", "zip", lambda: files.archive({"visio/document.xml": ""})),
        ("unsupported", "zip", lambda: files.archive({"FixedDocSeq.fdseq": ""})),
        ("other", "zip", lambda: files.archive({"a.txt": "a"})),
        ("too large", "zip", lambda: files.workbook(A=[["x" * 30000] * 600])),
    ],
)
def test_a_file_that_cannot_be_read_has_its_cause(read, cause, container, make):
    assert read(make(), container).cause == cause


def test_a_file_that_takes_too_long_harms_no_other(read, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(results, "MOST_SECONDS", 0.05)
        assert read(b"<html>" + b"<p>word</p>" * 500_000, "html").cause == "too slow"
    assert shown(read(files.pdf("Next"), "pdf")) == "[page 1]\nNext\n"


@pytest.mark.long
def test_xml_that_needs_too_much_memory_is_not_called_broken(read):
    with zipfile.ZipFile(io.BytesIO(files.word(A="b"))) as document:
        members = {name: document.read(name) for name in document.namelist()}
    body = members[name := "word/document.xml"]
    members[name] = body.replace(b"<w:body>", b"<w:body>" + b"<w:p/>" * 12_000_000)
    assert read(files.archive(members)).cause == "too large"
    assert shown(read(files.pdf("Next"), "pdf")) == "[page 1]\nNext\n"


def test_a_file_that_needs_too_much_memory_harms_no_other(read):
    with zipfile.ZipFile(io.BytesIO(files.workbook(A=[["near"], ["far"]]))) as book:
        members = {name: book.read(name) for name in book.namelist()}
    sheet = members[name := "xl/worksheets/sheet1.xml"]
    # The library refuses the first by itself, and would take gigabytes for the second.
    for column in (b"XFD", b"CA"):
        moved = sheet.replace(b'r="2"', b'r="999999"').replace(b'"A2"', b'"%b999999"' % column)
        assert read(files.archive(members | {name: moved})).cause == "too large"
    assert shown(read(files.pdf("Next"), "pdf")) == "[page 1]\nNext\n"
