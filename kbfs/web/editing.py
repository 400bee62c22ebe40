"""The editor. Whatever goes wrong, it answers with the person's text still in it."""

import contextlib
import hashlib
import json
import re
from dataclasses import dataclass, field, replace

import trio
from markupsafe import Markup
from starlette.responses import RedirectResponse, Response

from kbfs import Denied, Entry, Errno, Invalid, Item, KbfsError, Refused, Unknown, Version
from kbfs.documents.hyperlinks import has_extension
from kbfs.text import codec, merge
from kbfs.web import urls
from kbfs.web.browsing import read_small
from kbfs.web.compare import Comparison, compare
from kbfs.web.markdown import linking
from kbfs.web.markdown.pieces import SUFFIXES, NotRendered
from kbfs.web.visit import Said, Visit, not_done, reads_its_form, status_of

_BARE_NAMES = ("CODEOWNERS", "Dockerfile", "LICENSE", "Makefile")


@dataclass
class Editor:
    """All that the editor's form holds."""

    text: str
    id: str | None = None
    version: int = 0  # the basis
    name: str | None = None  # of a new document, within the folder in the address
    closes: list[int] = field(default_factory=list)  # the conflicts that saving it settles
    folder: str | None = None  # the id of a new document's folder, if it exists
    warned: str = ""  # the hash of a text whose markers the person has been told of
    revives: bool = False  # the person has been told that the document is in the trash

    def key(self, ref: str, seat: str) -> str:
        """The name under which a browser keeps what is typed. Only an editor that starts from the
        same text and the same basis has it too, so a draft never meets another version. Nor
        does it meet the next person who signs in at that tab."""
        start = json.dumps([seat, ref, self.id, self.version, self.name, self.text])
        return hashlib.sha256(start.encode()).hexdigest()


@dataclass
class Rival:
    """What someone else stored meanwhile."""

    entry: Entry | None  # None if they deleted it
    last: Version | None = None  # of that, while it is in the trash
    comparison: Comparison | None = None
    merges: bool | None = None  # None if one side is no text


async def show(visit: Visit, draft: Editor, status: int = 200, **values: object) -> Response:
    return await visit.page(
        "editor",
        status,
        draft=draft,
        answers=visit.text("draft") if visit.request.method == "POST" else None,
        **dict.fromkeys(("rival", "is_behind", "caution", "clashes", "preview", "rendered"))
        | {"draft_key": draft.key(visit.ref, visit.request.user.seat)}
        | values,
    )


async def edit(visit: Visit) -> Response:
    """The address names the basis. A browser that comes back to it puts the typed text in again,
    which must not land on a version that the person never saw."""
    id, version = visit.optional("id"), visit.number("version")
    if not id or not version:
        entry = await visit.store.stat(visit.ref)
        if entry.kind != "document":
            raise Invalid(f"{visit.ref} is a {entry.kind}, which has no text to edit.")
        return pinned(urls.at(visit.base, "edit", visit.path), entry.id, entry.version)
    data, now = await editable(visit, id, version), await visit.store.locate(visit.base, id)
    is_behind = now is None or (now.version, now.path) != (version, visit.path)
    return await show(visit, Editor(codec.as_text(data), id, version), is_behind=is_behind)


def pinned(address: str, id: str | None, version: int) -> Response:
    return RedirectResponse(urls.with_query(address, id=id, version=version), 303)


async def last_version(visit: Visit, id: str | None) -> Version | None:
    """Of a document that may be in the trash. None means that it has been erased."""
    with contextlib.suppress(Unknown, Errno):
        return (await visit.store.versions(visit.ref, id=id))[-1] if id else None
    return None


async def editable(visit: Visit, id: str, version: int) -> bytes:
    data = await read_small(visit, id, version)
    why = "it is too large for the editor" if data is None else codec.why_not_editable(data)
    if why or data is None:
        raise Invalid(
            f"{urls.name(visit.path)} cannot be edited here: {why}. Download it, and upload a new "
            "version."
        )
    return data


async def new(visit: Visit) -> Response:
    await visit.store.base(visit.base)
    folder = await visit.find()
    return await show(
        visit, Editor("", name=visit.text("name"), folder=folder.id if folder else None)
    )


@reads_its_form
async def save(visit: Visit) -> Response:
    is_out_of_date = False
    try:
        await visit.read_form()
    except Denied:
        is_out_of_date = True
    closes = [int(each) for each in visit.text("closes").split() if each.isdecimal()]
    name = visit.text("name") if "name" in visit.form else None
    draft = Editor(visit.text("text"), visit.optional("id"), visit.version(), name, closes)
    draft.warned, draft.folder = visit.text("warned"), visit.optional("folder")
    draft.revives = bool(visit.text("revives"))
    try:
        if is_out_of_date:
            raise Denied("The server or your sign-in has changed since you began. Save it again.")
        if visit.text("action") == "render":
            return await _show_rendered(visit, draft)
        if name is None:  # a repeat finds its own text stored, and so does nothing
            return await _save(visit, draft)
        return await visit.once(lambda: _create(visit, draft, name))
    except KbfsError as error:
        return await show(visit, draft, status_of(error), error=not_done(error, "Not saved."))


async def _show_rendered(visit: Visit, draft: Editor) -> Response:
    """Gives the same editor back, so the browser goes on keeping its draft under the same name."""
    path = visit.path
    if draft.name is not None:
        path = f"{path}/{_with_extension(draft.name or 'new', draft.text)}".lstrip("/")
    try:
        if not path.lower().endswith(SUFFIXES):
            raise NotRendered("its name does not end in .md")
        rendered = await linking.render(visit.store, visit.renderer, visit.base, path, draft.text)
    except NotRendered as why:
        rendered = Markup("<p>It will be shown as plain text, because {}.</p>").format(why)
    return await show(visit, draft, rendered=rendered, draft_key=visit.text("draft"))


def _with_extension(name: str, text: str) -> str:
    """Who types `Meeting notes` means a note, and only Markdown is rendered."""
    last = urls.name(name := name.strip())
    is_meant = last.startswith(".") or last in _BARE_NAMES or text.startswith("#!")
    return name if is_meant or has_extension(last) else f"{name}.md"


async def _create(visit: Visit, draft: Editor, name: str) -> Response:
    if not name.strip(" /") or name.endswith("/"):
        raise Invalid("Give it a name, such as notes.md.")
    name = _with_extension(name, draft.text)
    _check_markers(draft, data := codec.from_a_browser(draft.text, b""), b"")
    try:
        await visit.check_folder()
    except Refused as error:
        draft.folder = None
        raise Refused(f"{error.cause} Save again to make it anew.") from None
    try:
        made = await visit.store.write(f"{visit.ref}/{name}", data)
    except Refused:
        raise Refused(f"There is already a {name} here; choose another name.") from None
    return _done(visit, made.path, "Created.")


async def _save(visit: Visit, draft: Editor) -> Response:
    action, seen = visit.text("action"), visit.number("their_version") or 0
    basis = await _basis(visit, draft)
    mine = codec.from_a_browser(draft.text, basis or b"")
    if not action and draft.version and mine == basis and not (draft.closes or draft.revives):
        return _done(visit, visit.path, "Nothing was changed, so no version was made.")
    expected = replace(draft, id=visit.optional("their_id"), version=seen) if action else draft
    if action in ("preview", "merge"):
        theirs = await read_small(visit, expected.id, seen) or b""
        sides = sides_to_merge(basis if expected.id == draft.id else None, theirs, mine)
        merged = await trio.to_thread.run_sync(merge.merge, *sides)
        # The page's own button asks for a preview. Only a program stores a merge unseen.
        if merged is None or action == "preview":
            return await _show_merge(visit, expected, sides, merged)
        mine, basis = codec.from_a_browser(codec.as_text(merged), theirs), theirs
    _check_markers(draft, mine, basis or b"")
    try:
        saved = await _store(visit, expected, mine)
    except Refused as refusal:
        draft.closes += await _with_repeats(visit, refusal)
        return await _stale(visit, draft, basis)
    for conflict in draft.closes:
        with contextlib.suppress(KbfsError):  # it is saved, and the conflict may be closed already
            saved = await _close(visit, conflict, saved)
    if (saved.id, saved.version) == (expected.id, expected.version) and not draft.revives:
        return _done(visit, saved.path, "The stored text stays, so no version was made.")
    words = f"Saved as version {saved.version}."
    if codec.has_become_utf8(mine, basis or b""):
        words += " It is now in UTF-8, as its old encoding cannot hold what you typed."
    return _done(visit, saved.path, words)


async def _store(visit: Visit, over: Editor, text: bytes) -> Item:
    """A document that is made again goes on with its history. If it is no longer in the trash as
    the person saw it, the write decides, and keeps their text if it refuses."""
    if over.revives and over.id:
        with contextlib.suppress(Refused, Unknown):
            back = await visit.store.restore(visit.ref, id=over.id, expect=over.version, data=text)
            return Item(over.id, visit.path, back.version or 0, len(text), "document")
    return await visit.store.write(visit.ref, text, expect=over.version, id=over.id)


async def _close(visit: Visit, id: int, saved: Item) -> Item:
    """The form names the conflicts, so an editor could name anybody's. Only their own close. A
    rename that was refused with the text is made first."""
    found = await visit.store.conflict(id)
    if await visit.rights.may_resolve(found):
        if found.is_open and found.node == saved.id and found.target not in (None, saved.path):
            old, new = (f"{found.base}/{path}" for path in (saved.path, found.target))
            saved = await visit.store.move(old, new, id=saved.id)
        await visit.store.resolve(id, "stored")
    return saved


async def _show_merge(
    visit: Visit, onto: Editor, sides: tuple[bytes, bytes, bytes], merged: bytes | None
) -> Response:
    """Gives an editor on their version, with the merged text in it."""
    if merged is None:
        marked = await trio.to_thread.run_sync(merge.marked, *sides, "theirs", "yours")
        return await show(visit, replace(onto, text=codec.as_text(marked)), clashes=True)
    preview = await trio.to_thread.run_sync(compare, sides[1], merged)
    return await show(visit, replace(onto, text=codec.as_text(merged)), preview=preview)


def _check_markers(draft: Editor, mine: bytes, basis: bytes) -> None:
    """Markers that the basis does not have are stored only when the same text is sent again."""
    digest = hashlib.sha256(mine).hexdigest()
    if _count_markers(mine) > _count_markers(basis) and draft.warned != digest:
        draft.warned = digest
        raise Invalid(
            "The text still has <<<<<<< markers. Take them out, or save again to keep them."
        )


async def _with_repeats(visit: Visit, refusal: Refused) -> list[int]:
    """A reload sends the same text again, and forgets the conflict that it made before."""
    newest = (await visit.store.browse_conflicts()).items
    same = [(c.agent, c.ref, c.refused) for c in newest if c.id == refusal.conflict]
    repeats = [c.id for c in newest if (c.agent, c.ref, c.refused) in same]
    return repeats or [*filter(None, [refusal.conflict])]


async def _basis(visit: Visit, draft: Editor) -> bytes | None:
    with contextlib.suppress(Unknown):  # it was pruned or purged while the editor was open
        if draft.closes and not draft.version:
            return await visit.store.conflict_bytes(draft.closes[0])
        return await read_small(visit, draft.id, draft.version)
    return None


async def _stale(visit: Visit, draft: Editor, basis: bytes | None) -> Response:
    entry = await visit.store.locate(visit.base, draft.id) if draft.id else None
    entry = entry or await visit.find()
    rival, moved_from = Rival(entry, None if entry else await last_version(visit, draft.id)), None
    draft.revives, id = rival.last is not None, entry.id if entry else draft.id
    if entry:
        moved_from, visit.path = visit.path if entry.path != visit.path else None, entry.path
    if newest := entry or rival.last:
        mine = codec.from_a_browser(draft.text, basis or b"")
        theirs = await read_small(visit, id, newest.version)
        rival.comparison = await trio.to_thread.run_sync(compare, theirs, mine)
        if theirs is not None and not codec.why_not_editable(theirs):
            sides = sides_to_merge(basis if id == draft.id else None, theirs, mine)
            rival.merges = await trio.to_thread.run_sync(merge.merge, *sides) is not None
    return await show(visit, draft, 409, rival=rival, moved_from=moved_from)


def _done(visit: Visit, path: str, words: str) -> Response:
    said = Said(words, saved=visit.text("draft"))
    return visit.go(urls.at(visit.base, "files", path), said)


def sides_to_merge(basis: bytes | None, theirs: bytes, mine: bytes) -> tuple[bytes, bytes, bytes]:
    return codec.for_merging(basis or b""), codec.for_merging(theirs), codec.for_merging(mine)


def _count_markers(data: bytes) -> int:
    return len(re.findall(r"^(<{7} |>{7} )", codec.as_text(data), re.MULTILINE))
