"""Listings for people, a page at a time. A page costs the same on a base of any size."""

import re
import unicodedata

from kbfs import checks
from kbfs.model.names import NAME_MAX
from kbfs.model.pages import Entry, Page, any_case, page_of
from kbfs.run import paths
from kbfs.store.calls import Database
from kbfs.store.reader import Reader


async def stat(database: Database, ref: str) -> Entry:
    """The document or folder at BASE[/PATH]."""
    where = checks.ref(ref)
    reader = await Reader.open(database, where.base)
    if entry := await database.entry_of(reader.base.id, (await paths.find(reader, where)).id):
        return entry
    raise paths.missing(where)


async def locate(database: Database, base: str, id: str) -> Entry | None:
    """The document or folder with this id, wherever it is now; None if it is deleted."""
    base_id = (await database.base(checks.text(base, "base"))).id
    return await database.entry_of(base_id, checks.node_id(id))


async def browse(
    database: Database,
    ref: str,
    *,
    folders_only: bool = False,
    after: str | None = None,
    limit: int = checks.PAGE_SIZE,
) -> Page[Entry]:
    """What is directly in BASE[/FOLDER]: its folders by name, and then its documents. Case and
    accents do not count, and 2 comes before 10."""
    where, wanted = checks.ref(ref), checks.page_size(limit) + 1
    name, slash = checks.page_key(after, "([^/]*)(/?)", "", "/")
    reader = await Reader.open(database, where.base)
    folder = await paths.find_folder(reader, where)
    prefix, found = f"{where.path}/".lstrip("/"), list[Entry]()
    for folders in [True] * bool(slash) + [False] * (not folders_only):
        if room := wanted - len(found):
            named = await database.entries_in(reader.base.id, folder.id, folders, name, room)
            found += [each._replace(path=prefix + each.path) for each in named]
        name = ""
    return page_of(found, limit, lambda e: e.path[len(prefix) :] + "/" * (e.kind == "folder"))


async def count(database: Database, ref: str, *, limit: int = 1000) -> int:
    """How many documents are below BASE[/FOLDER], up to `limit`."""
    where = checks.ref(ref)
    reader = await Reader.open(database, where.base)
    folder = await paths.find_folder(reader, where)
    return await database.count_below(reader.base.id, folder.id, checks.page_size(limit))


async def find(
    database: Database,
    base: str,
    text: str,
    *,
    anywhere: bool = True,
    after: str | None = None,
    limit: int = checks.PAGE_SIZE,
) -> Page[Entry]:
    """What has `text` in its name, in any case. That reads every name; without `anywhere`, an index
    gives those that start with it. A text with a slash is the end of a path."""
    base_id = (await database.base(checks.text(base, "base"))).id
    skip = int(checks.page_key(after, "([0-9]{1,9})", "0")[0])
    if not 0 < len(text := checks.text(text, "text").strip("/")) <= NAME_MAX:
        return Page([], None)
    folders, _, name = text.rpartition("/")
    anywhere &= not folders
    start = "" if anywhere else re.split(r"[^ -~]", unicodedata.normalize("NFC", name))[0].lower()
    pattern, wanted = "^" * (not anywhere) + _any_form(name), checks.page_size(limit) + 1
    if folders:
        folder, path = _any_form(folders.rpartition("/")[2]) + "$", _any_form(text) + "[^/]*$"
        found = await database.entries_by_path(base_id, start, pattern, folder, path, skip, wanted)
    else:
        found = await database.entries_named(base_id, start, pattern, skip, wanted)
    return page_of(found, limit, lambda _: str(skip + limit))


def _any_form(text: str) -> str:
    """A regex for a text in any case, with accents composed or apart, as a Mac saves them."""
    forms = {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}
    return f"({'|'.join(map(any_case, forms))})"
