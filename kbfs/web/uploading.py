"""Uploading files, and choosing what to keep where their names are taken."""

import re

from starlette.datastructures import UploadFile
from starlette.responses import Response

from kbfs import Denied, KbfsError, Refused, TooLarge, Unavailable
from kbfs.model.phrases import count
from kbfs.web import conflicts, settling, urls
from kbfs.web.templating import size
from kbfs.web.visit import Said, Visit, cause_of, reads_its_form, some

_SLACK = 2**20  # for the form around the files
_MOST_ASKED = 900  # taken names at a time, as a form has 1,000 fields at most
_ESCAPED = {"%22": '"', "%0A": "\n", "%0D": "\r"}  # as browsers send a file's name


async def form(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    entry, info = await visit.store.stat(visit.ref), await visit.store.base(visit.base)
    return await visit.page("upload", status, entry=entry, limit=info.max_size, error=error)


@reads_its_form
async def upload(visit: Visit) -> Response:
    limit = (await visit.store.base(visit.base)).max_size
    too_large = f"Nothing was uploaded: this base takes at most {size(limit)} at a time."
    try:
        await visit.read_form(limit + _SLACK, too_large)
    except TooLarge:
        return await form(visit, 413, too_large)
    files = [f for f in visit.form.getlist("files") if isinstance(f, UploadFile) and f.filename]
    if not files or any((file.size or 0) > limit for file in files):
        return await form(visit, *((413, too_large) if files else (400, "Choose a file.")))
    return await visit.once(
        lambda: _replace(visit, files[0]) if visit.optional("id") else _add(visit, files)
    )


async def _add(visit: Visit, files: list[UploadFile]) -> Response:
    await visit.check_folder()
    stored, problems, refused = 0, list[str](), list[str]()
    for number, file in enumerate(files, 1):
        name = re.sub("%22|%0A|%0D", lambda match: _ESCAPED[match[0]], file.filename or "")
        try:
            await visit.store.write(f"{visit.ref}/{urls.name(name)}", file.file, expect=0)
            stored += 1
        except Unavailable as error:
            words = (
                f"Of {count(len(files), 'file')}, {stored:,} had been stored. {name} may have been "
                f"too, and the {len(files) - number:,} after it were not. {cause_of(error)} You "
                "can send them all again, as a file that is stored already changes nothing."
            )
            return await visit.page("problem", 503, title="The upload was cut off", text=words)
        except KbfsError as error:
            if isinstance(error, Refused) and error.conflict:
                refused.append(str(error.conflict))
            else:
                problems.append(f"{name} was not stored: {cause_of(error)}")
    after = _asking(visit, refused) if refused else urls.at(visit.base, "files", visit.path)
    words = f"Uploaded {count(stored, 'document')}." if stored else "No document has changed."
    return visit.go(after, Said(words, some(problems), is_refusal=not stored))


async def _replace(visit: Visit, file: UploadFile) -> Response:
    try:
        saved = await visit.store.write(
            visit.ref, file.file, expect=visit.version(), id=visit.text("id")
        )
    except Refused as refusal:
        words = "It was not replaced, as someone else changed it first. Your file is kept here."
        return visit.go(f"/conflicts/{refusal.conflict}", Said(words, is_refusal=True))
    return visit.go(urls.at(visit.base, "files", visit.path), f"It is at version {saved.version}.")


async def taken(visit: Visit) -> Response:
    """Asks about the conflicts that an upload has made, whose ids the address has."""
    rows = []
    for id in re.findall("[0-9]{1,18}", visit.text("ids"))[:_MOST_ASKED]:
        found = await visit.store.conflict(int(id))
        if found.is_open and await visit.rights.may_resolve(found):
            entry = await visit.store.conflict_document(found.id)
            rows.append((found, entry, conflicts.seen_of(entry)))
    return await visit.page("taken", rows=rows, ids=visit.text("ids"))


async def choose(visit: Visit) -> Response:
    choices, way = [*map(settling.choice_of, visit.form.getlist("item"))], settling.way_of(visit)
    for kind, id, _ in choices:
        if kind != "conflict" or not await visit.rights.may_resolve(await visit.store.conflict(id)):
            raise Denied("Not all of those are your own uploads, so nothing was changed.")
    settled = await visit.store.settle(way, choices)
    words = f"{'Kept' if way == 'keep' else 'Replaced'} {count(len(settled.done), 'document')}."
    left = {*visit.text("ids").split()} - {str(each.id) for each in settled.done}
    after = _asking(visit, sorted(left)) if left else urls.at(visit.base, "files", visit.path)
    return visit.go(after, settling.told(settled, choices, words))


def _asking(visit: Visit, ids: list[str]) -> str:
    return urls.at(visit.base, "taken", visit.path, ids=" ".join(ids))
