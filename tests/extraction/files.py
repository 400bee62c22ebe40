"""Makes small documents of each format."""

import io
import zipfile
import zlib

import docx
import pptx
import xlsxwriter  # python-pptx depends on it

OLE = bytes.fromhex("d0cf11e0a1b11ae1").ljust(512, b"\0")
ENCRYPTED_OFFICE = OLE + "EncryptedPackage\0".encode("utf-16-le")
OLD_WORD = OLE + "WordDocument\0".encode("utf-16-le")


def pdf(*pages, encrypted=False, notes=b""):
    """Each page is a text, which is compressed, so that its words are not in the bytes. `notes` are
    the annotations of each."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%b>>" % (b"/AcroForm<</Fields[]>>" * bool(notes)),
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>".encode(),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for page in pages:
        shown = " ".join(f"({line})'" for line in page.splitlines())
        stream = zlib.compress(f"BT /F 10 Tf 14 TL 40 800 Td {shown} ET".encode("cp1252"))
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 840]/Resources<</Font<</F 3 0 R>>>>"
            b"/Contents %d 0 R/Annots[%b]>>" % (len(objects) + 2, notes),
            b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (len(stream), stream),
        ]
    data, table = b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\0\n", b"0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, each)
    lock = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%b)/U(%b)>>" % (b"o" * 32, b"u" * 32)
    size = len(objects) + 1
    trailer = b"trailer<</Size %d/Root 1 0 R%b>>" % (size, lock * encrypted)
    return b"%bxref\n0 %d\n%b%b\nstartxref\n%d\n%%%%EOF\n" % (data, size, table, trailer, len(data))


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def word(**sections):
    document = docx.Document()
    for heading, text in sections.items():
        document.add_heading(heading)
        document.add_paragraph(text)
    return saved(document)


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def slides(*titles, notes=""):
    deck = pptx.Presentation()
    for title in titles:
        slide = deck.slides.add_slide(deck.slide_layouts[0])
        slide.shapes.title.text = title
    slide.notes_slide.notes_text_frame.text = notes
    return saved(deck)


def archive(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as made:
        for name, data in members.items():
            made.writestr(name, data)
    return file.getvalue()


HTML = b"""<!DOCTYPE html>
<html><head><title>Menu</title><script>var hidden = "walrus";</script></head>
<body class="wide">
<p>The caf&eacute; serves <b>cold</b> soup.</p><p>Daily.</p>
</body></html>
"""
