"""Folders and documents."""

import posixpath

from starlette.responses import RedirectResponse, Response

from kbfs import Entry, Invalid, Part
from kbfs.text import codec
from kbfs.web import urls
from kbfs.web.downloads import download, picture_type
from kbfs.web.markdown import linking
from kbfs.web.markdown.pieces import SUFFIXES, NotRendered
from kbfs.web.visit import Visit

LARGEST_TEXT = 2 * 2**20  # bytes; the page shows and edits no more
_IN_TREE = 15
_TREE_DEPTH = 8


async def base(visit: Visit) -> Response:
    await visit.store.base(visit.base)
    return RedirectResponse(urls.at(visit.base), 303)


async def files(visit: Visit) -> Response:
    if (entry := await visit.find()) is None:
        await visit.store.base(visit.base)
        return await visit.page("missing", 404)
    if entry.kind != "folder":
        return await _document(visit, entry)
    listing = await visit.store.browse(visit.ref, after=visit.optional("after"))
    return await visit.page("folder", listing=listing, tree=await _tree(visit, visit.path))


async def _tree(visit: Visit, folder: str) -> dict[str, tuple[list[str], bool]]:
    """For each folder above this one: its subfolders, and whether it has more."""
    tree, trail = {}, urls.trail(folder)[:_TREE_DEPTH]
    for above, below in zip(["", *trail], trail or [""], strict=False):
        page = await visit.store.browse(f"{visit.base}/{above}", folders_only=True, limit=_IN_TREE)
        paths = dict.fromkeys([*(entry.path for entry in page.items), below])
        tree[above] = [*filter(None, paths)], page.next is not None
    return tree


async def _document(visit: Visit, entry: Entry) -> Response:
    version = visit.number("version") or entry.version
    shown: dict[str, object] = dict.fromkeys(("html", "source", "why", "why_plain", "target"))
    shown |= {"text": None, "why_no_text": None}
    is_markdown = entry.path.lower().endswith(SUFFIXES)
    data = await read_small(visit, entry.id, version)
    if entry.kind == "document" and version and not visit.text("source"):
        shown |= await _extracted(visit, version)
    if shown["text"]:
        shown["source"] = None if data is None or codec.why_not_text(data) else codec.as_text(data)
    elif data is None:
        shown["why"] = "it is too large for the page"
    elif entry.kind == "symlink":
        target = posixpath.join(urls.parent(entry.path), data.decode(errors="replace"))
        shown["target"] = posixpath.normpath(target)
    elif why := codec.why_not_text(data):
        shown["why"] = why
    else:
        shown["source"] = source = codec.as_text(data)
        if is_markdown and not visit.text("source"):
            try:
                shown["html"] = await linking.render(
                    visit.store, visit.renderer, visit.base, entry.path, source
                )
            except NotRendered as why_plain:
                shown["why_plain"] = str(why_plain)
    return await visit.page(
        "document",
        entry=entry,
        version=version,
        is_picture=entry.kind == "document" and picture_type(entry.path),
        is_markdown=is_markdown,
        tree=await _tree(visit, urls.parent(entry.path)),
        **shown,
    )


async def _extracted(visit: Visit, version: int) -> dict[str, object]:
    """The text of a PDF, an Office file or HTML, or else why it has none."""
    try:
        found = await visit.store.text(visit.ref, version=version, only_extracted=True)
    except Invalid as error:
        return {"why_no_text": str(error)}
    if not found.text.strip():
        return {"why_no_text": "kbfs has read it, and found no text."} if found.is_extracted else {}
    lines = found.text[:LARGEST_TEXT].split("\n")
    starts = [Part(1, ""), *(part for part in found.parts if part.line <= len(lines))]
    ends = [*(part.line for part in starts[1:]), len(lines) + 1]
    parts = [
        (part.place, "\n".join(lines[part.line - 1 : end - 1]))
        for part, end in zip(starts, ends, strict=True)
        if end > part.line
    ]
    return {"text": parts, "is_cut": len(found.text) > LARGEST_TEXT}


async def read_small(visit: Visit, id: str | None, version: int, ref: str = "") -> bytes | None:
    """Reads a version, or gives None if it is too large to show. Version 0 has no bytes."""
    if not version:
        return b""
    data = b""
    async for block in await visit.store.stream(ref or visit.ref, version=version, id=id):
        data += block
        if len(data) > LARGEST_TEXT:
            return None
    return data


async def raw(visit: Visit) -> Response:
    version, id = visit.number("version"), visit.optional("id")
    return download(await visit.store.stream(visit.ref, version=version, id=id), visit.path)
