"""Reads all that a database has, as someone with a backup of it would. It uses nothing of kbfs."""

import contextlib
import html
import io
import re
import subprocess
import unicodedata
import zipfile
import zlib
from urllib.parse import unquote

_HEX = re.compile(r"\\+x((?:[0-9a-f]{2})+)")


def _readings(data):
    yield data.decode(errors="replace")
    yield data.decode("cp1252", "replace")
    yield data.replace(b"\0", b"").decode("latin-1")  # UTF-16 and UTF-32, in either order
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in archive.namelist():
            yield from _readings(archive.read(name))
    for start in re.finditer(rb"stream\r?\n(?=\x78)", data):
        with contextlib.suppress(zlib.error):
            yield from _readings(zlib.decompressobj().decompress(data[start.end() :]))


def _letters(text):
    text = re.sub(r"\\+u([0-9a-f]{4})", lambda m: chr(int(m[1], 16)), html.unescape(unquote(text)))
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", text).lower())


def _cells(rows):
    return [row.split("\t") for row in rows.split("\n")[:-1]]


def dump(url):
    """Each table's rows, as dicts of what COPY prints. Postgres undoes its own compression."""
    text = subprocess.check_output(["pg_dump", "--data-only", url], text=True)
    tables = re.findall(r"^COPY kbfs\.(\w+) \((.*?)\) FROM stdin;\n(.*?)^\\\.$", text, re.M | re.S)
    return {
        table: [dict(zip(names.split(", "), row, strict=True)) for row in _cells(rows)]
        for table, names, rows in tables
    }


def holding(url, word, base=None):
    """The columns that have a word in any spelling, also across the parts of a content. With the id
    of a base, the rows of other bases do not count."""
    tables, found = dump(url), set()
    blobs = {(row["base_id"], _HEX.match(row["hash"])[1]): row for row in tables["blobs"]}

    def whole(row):
        parts = [blobs[row["base_id"], part] for part in _HEX.findall(row["parts"])]
        return b"".join(map(whole, parts)) or bytes.fromhex("".join(_HEX.findall(row["data"])))

    for table, rows in tables.items():
        for row in rows:
            if base and row.get("base_id", str(base)) != str(base):
                continue
            for column, value in row.items():
                coded = [whole(row)] if (table, column) == ("blobs", "data") else []
                coded = coded or map(bytes.fromhex, _HEX.findall(value))
                texts = [value, *(text for data in coded for text in _readings(data))]
                if any(_letters(word) in _letters(text) for text in texts):
                    found.add(f"{table}.{column}")
    return found
