"""A base's agents: linking one, changing its link, and unlinking it."""

from typing import Any

from starlette.responses import Response

from kbfs import Denied, Invalid, KbfsError, LinkInfo, Refused, Remedy
from kbfs.web import fields, urls
from kbfs.web.fields import Values
from kbfs.web.visit import Said, Visit, not_done, one_at_a_time, status_of

_OF_LINK = {
    "access": "its access",
    "review": "its review",
    "where": "where it may write",
    "write": "its list of folders",
    "folder": "the base's name in its runs",
    "at": "its pin",
}
_LISTS: dict[str, fields.Merge] = {"write": fields.merged}
_OUT_OF_REACH = "You cannot link that agent to this base yourself; ask the store's owner."


def _of_link(link: LinkInfo) -> Values:
    return {
        "access": "read" if link.read_only else "all" if link.may_empty else "write",
        "review": "continues" if link.continues else "yes" if link.review else "no",
        "where": "anywhere" if link.write is None else "folders",
        "write": "\n".join(link.write or ()),
        "folder": link.folder,
        "at": link.snapshot or ("" if link.revision is None else str(link.revision)),
    }


async def _link_of(visit: Visit, agent: str) -> LinkInfo | None:
    return next((each for each in await visit.store.links(agent) if each.base == visit.base), None)


def _new_link(visit: Visit) -> Values:
    return _of_link(LinkInfo("", visit.base, False, False, folder=visit.base))


async def form(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    await visit.store.base(visit.base)
    agent, links = visit.text("agent").strip(), await visit.store.links()
    known = None if visit.text("is_new") else await _link_of(visit, agent)
    stored = _of_link(known) if known else _new_link(visit)
    changes = fields.edited(visit, stored, _LISTS)
    if not known:  # the limits of a link that has gone must not give way to a new one's defaults
        changes |= {name: visit.text(name) for name in stored if name in visit.form}
    linked = {link.agent for link in links if link.base == visit.base}
    return await visit.page(
        "link",
        status,
        error=error,
        agent=agent,
        is_new=known is None,
        others=sorted(await _known_agents(visit) - linked),
        snapshots=await visit.store.snapshots(visit.base),
        stored=stored,
        values=stored | changes,
    )


@one_at_a_time
async def link(visit: Visit) -> Response:
    agent = await _full_name(visit, visit.text("agent").strip())
    try:
        known = await _link_of(visit, agent)
        if known and visit.text("is_new"):
            raise Refused(f"{agent} has this base already; change its link under Settings.")
        if not known and "was_access" in visit.form and not visit.text("is_new"):
            raise Refused(f"{agent} has been unlinked since. Check the form to link it anew.")
        stored = _of_link(known) if known else _new_link(visit)
        fields.check(visit, stored, _OF_LINK)
        terms = _terms(stored, fields.edited(visit, stored, _LISTS), is_new=not known)
        await visit.store.link(agent, visit.base, **terms)
    except KbfsError as error:
        return await form(visit, status_of(error), not_done(_why_not(visit, error)))
    words = f"{agent} has this base from its next run on."
    token = "Give it a token", urls.at(visit.base, "token", agent=agent)
    if known:
        words = (
            f"Changed the link of {agent}. What it has lost stops at once, in live runs too. What "
            "it has gained may have to wait for its next run."
        )
    said = Said(words, link=token if not known and visit.rights.may_give_token(agent) else None)
    return visit.go(urls.at(visit.base, "settings"), said)


def _why_not(visit: Visit, error: KbfsError) -> KbfsError:
    """A name that clashes in the agent's runs would tell a person of its other bases."""
    is_secret = error.remedy is Remedy.ALIAS and not visit.rights.has_token
    return Denied(_OUT_OF_REACH) if is_secret else error


async def _known_agents(visit: Visit) -> set[str]:
    """Those that the caller could link to this base under the names that they have."""
    names = {link.agent for link in await visit.decidable.links()}
    names.update(await visit.store.unlinked(visit.base))
    return {name for name in names if "/" not in name or name.startswith(f"{visit.base}/")}


async def _full_name(visit: Visit, typed: str) -> str:
    """A person's new agent is the base's own, so its name takes nothing from another team."""
    if visit.rights.has_token or not typed or "/" in typed or typed in await _known_agents(visit):
        return typed
    return f"{visit.base}/{typed}"


def _chosen(values: Values) -> dict[str, Any]:
    return {
        "read_only": values["access"] == "read",
        "may_empty": values["access"] == "all",
        "review": values["review"] in ("yes", "continues"),
        "continues": values["review"] == "continues",
        "at": values["at"] or None,
        "unpin": not values["at"],
    }


def _terms(stored: Values, changes: Values, *, is_new: bool) -> dict[str, Any]:
    """Only what has changed is given, as a pin hides the terms that wait behind it. A new link
    gets every term from the form, and none from a link that was removed."""
    now = stored | changes
    terms = _chosen(now)
    if is_new:
        terms["write"] = "all"
        if now["at"] and not terms["read_only"]:  # the API refuses to be told both
            del terms["read_only"]
    else:
        before = _chosen(stored)
        terms = {name: value for name, value in terms.items() if value != before[name]}
        if "access" in changes:
            terms["may_empty"] = now["access"] == "all"
    terms["folder"] = changes.get("folder")
    if changes.get("write") and now["where"] == "anywhere":
        raise Invalid('Folders are named, so choose "Only in these folders", or take them out.')
    if changes.keys() & {"where", "write"}:
        terms["write"] = "all" if now["where"] == "anywhere" else fields.lines(now["write"])
        if not terms["write"]:
            raise Invalid("No folder is named; name one, or let it write anywhere.")
    return terms


@one_at_a_time
async def unlink(visit: Visit) -> Response:
    await visit.store.unlink(visit.text("agent"), visit.base)
    return visit.go(urls.at(visit.base, "settings"), f"Unlinked {visit.text('agent')}.")


@one_at_a_time
async def relink(visit: Visit) -> Response:
    agent = visit.text("agent")
    try:
        await visit.store.link(agent, visit.base, as_before=True)
    except KbfsError as error:
        raise _why_not(visit, error) from None
    return visit.go(urls.at(visit.base, "settings"), f"{agent} has this base again, as before.")
