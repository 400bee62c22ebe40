"""Making folders, renaming and deleting."""

from starlette.responses import Response

from kbfs import Invalid, KbfsError, LinkInfo, Refused, Unknown
from kbfs.model.names import is_within
from kbfs.model.phrases import count
from kbfs.web import urls
from kbfs.web.visit import Said, Visit, not_done, status_of

_MOST_COUNTED = 2000  # documents in a folder, so that its page is as quick in any base


async def folder_form(visit: Visit) -> Response:
    folder = await visit.store.stat(visit.ref)
    return await visit.page("new_folder", name="", folder=folder.id)


async def make_folder(visit: Visit) -> Response:
    await visit.check_folder()
    try:
        made = await visit.store.make_folder(f"{visit.ref}/{visit.text('name').strip()}")
    except KbfsError as error:
        sent = {"name": visit.text("name"), "folder": visit.optional("folder")}
        return await visit.page("new_folder", status_of(error), error=not_done(error), **sent)
    return visit.go(urls.at(visit.base, "files", made.path), "Made the folder.")


async def rename_form(visit: Visit) -> Response:
    return await visit.page("rename", entry=await visit.store.stat(visit.ref), target=visit.path)


async def rename(visit: Visit) -> Response:
    typed = visit.text("target").strip()
    target = (typed + urls.name(visit.path) * typed.endswith("/")).lstrip("/")
    try:
        if not target:
            raise Invalid("Give it a name.")
        await _check_free(visit, target)
        moved = await visit.store.move(visit.ref, f"{visit.base}/{target}", id=visit.text("id"))
    except KbfsError as error:
        entry, status = await visit.store.stat(visit.ref), status_of(error)
        return await visit.page("rename", status, entry=entry, target=typed, error=not_done(error))
    return visit.go(urls.at(visit.base, "files", moved.path), f"Renamed from {visit.path}.")


async def _check_free(visit: Visit, target: str) -> None:
    """A move to a folder's name would go into that folder, which only a slash asks for here."""
    there = await visit.find(f"{visit.base}/{target}")
    if there and there.id != visit.text("id"):
        into = f", or write {target}/ to move it in there" * (there.kind == "folder")
        raise Refused(f"The name {target} is taken; choose another{into}.")


async def delete_form(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    revision = (await visit.store.base(visit.base)).revision  # no later than what is counted
    entry = await visit.store.stat(visit.ref)
    is_folder = entry.kind == "folder"
    inside = await visit.store.count(visit.ref, limit=_MOST_COUNTED + 1) if is_folder else 0
    return await visit.page(
        "delete",
        status,
        entry=entry,
        revision=revision if is_folder else None,
        inside=inside,
        links=await _writing_in(visit) if is_folder else [],
        most_counted=_MOST_COUNTED,
        error=error,
    )


async def _writing_in(visit: Visit) -> list[LinkInfo]:
    """The links that have a scope at or below the path."""
    return [
        link
        for link in await visit.store.links()
        if link.base == visit.base and not link.read_only
        if any(is_within(scope, visit.path) for scope in link.write or ())
    ]


async def _has_news(visit: Visit, revision: int) -> bool:
    """Whether anything in the folder has been made, changed or moved in since that revision."""
    try:
        async for entry in await visit.store.feed(visit.base, since=revision):
            if entry.action != "delete" and (entry.path or "").startswith(f"{visit.path}/"):
                return True
    except Unknown:  # gc has pruned what would tell
        return True
    return False


async def delete(visit: Visit) -> Response:
    if (revision := visit.number("revision")) is not None and await _has_news(visit, revision):
        words = "It was not deleted: someone has changed what is in it since. Look at it first."
        return await delete_form(visit, 409, words)
    try:
        deleted = await visit.store.remove(
            visit.ref, recursive=True, expect=visit.version(), id=visit.text("id")
        )
    except Refused:
        return await delete_form(visit, 409, "It was not deleted: someone has changed it since.")
    words = f"Deleted {urls.name(visit.path)}"
    if deleted and not visit.version():
        words += f" and {count(deleted, 'document')} in it"
    said = Said(f"{words}.", link=("Open the trash", urls.at(visit.base, "trash")))
    return visit.go(urls.at(visit.base, "files", urls.parent(visit.path)), said)
