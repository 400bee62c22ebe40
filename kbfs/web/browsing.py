"""Folders, documents and searches."""

import posixpath

import trio
from starlette.responses import Response

from kbfs import Entry, Unknown
from kbfs.web import markdown, text, urls
from kbfs.web.downloads import download, picture_type
from kbfs.web.visit import Visit

_LARGEST_RENDERED = 512 * 2**10
_IN_TREE = 15
_TREE_DEPTH = 8
# Up to this many documents, looking inside every name is as quick as an index.
_SMALL_BASE = 5000


async def files(visit: Visit) -> Response:
    try:
        entry = await visit.store.stat(visit.ref)
    except Unknown:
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
        paths = {entry.path for entry in page.items} | {below} - {""}
        tree[above] = sorted(paths), page.next is not None
    return tree


async def _document(visit: Visit, entry: Entry) -> Response:
    version = visit.number("version") or entry.version
    shown: dict[str, object] = {"html": None, "source": None, "why": None, "target": None}
    data = await read_small(visit, entry.id, version)
    if data is None:
        shown["why"] = "it is too large for the page"
    elif entry.kind == "symlink":
        target = posixpath.join(urls.parent(entry.path), data.decode(errors="replace"))
        shown["target"] = posixpath.normpath(target)
    elif why := text.why_not_text(data):
        shown["why"] = why
    else:
        shown["source"] = source = text.as_text(data)
        is_markdown = entry.path.lower().endswith(markdown.SUFFIXES)
        if is_markdown and len(data) <= _LARGEST_RENDERED and not visit.text("source"):
            shown["html"] = await trio.to_thread.run_sync(
                markdown.render, source, visit.base, entry.path
            )
    return await visit.page(
        "document",
        entry=entry,
        version=version,
        is_picture=entry.kind == "document" and picture_type(entry.path),
        is_markdown=entry.path.lower().endswith(markdown.SUFFIXES),
        tree=await _tree(visit, urls.parent(entry.path)),
        **shown,
    )


async def read_small(visit: Visit, id: str | None, version: int) -> bytes | None:
    """Reads a version, or gives None if it is too large to show. Version 0 has no bytes."""
    if not version:
        return b""
    data = b""
    async for block in await visit.store.stream(visit.ref, version=version, id=id):
        data += block
        if len(data) > text.LARGEST:
            return None
    return data


async def raw(visit: Visit) -> Response:
    version, id = visit.number("version"), visit.optional("id")
    return download(await visit.store.stream(visit.ref, version=version, id=id), visit.path)


async def search(visit: Visit) -> Response:
    store, words, after = visit.store, visit.text("q").strip(), visit.optional("after")
    info, within = await store.base(visit.base), visit.text("in") or "names"
    anywhere = within == "all-names" or info.documents <= _SMALL_BASE
    found: object = None
    if words and within == "text":
        found = await store.search(visit.base, words, after=after)
    elif words:
        found = await store.find(visit.base, words, anywhere=anywhere, after=after)
    return await visit.page("search", words=words, within=within, anywhere=anywhere, found=found)
