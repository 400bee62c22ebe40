"""A base's limits and rules, its agents' links, and emptying it."""

from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from kbfs import BaseInfo, Denied, Invalid, KbfsError, LinkInfo, Refused, Remedy
from kbfs.model import quantities
from kbfs.model.wording import count, what_it_erases
from kbfs.text.terms import separated, squashed
from kbfs.web import fields, urls
from kbfs.web.fields import Values
from kbfs.web.visit import Said, Visit, not_done, one_at_a_time, status_of

_LIMITS: dict[str, tuple[str, Callable[[str], object], str]] = {
    "max_size": ("The largest document", quantities.parse_max_size, quantities.GIVE_A_SIZE),
    "max_delete": ("The most deletions", quantities.parse_max_delete, quantities.GIVE_A_LIMIT),
    "retention": ("The time to keep history", quantities.parse_retention, quantities.GIVE_A_TIME),
}
# The denied terms are not here: two owners' changes to those always fit together.
_OF_BASE = {name: title.lower() for name, (title, _, _) in _LIMITS.items()}
_OF_BASE["block_secrets"] = "the refusal of keys and passwords"
_OF_LINK = {
    "access": "its access",
    "review": "its review",
    "where": "where it may write",
    "write": "its list of folders",
    "folder": "the base's name in its runs",
}
_OUT_OF_REACH = "You cannot link that agent to this base yourself; ask whoever runs kbfs."


def _of_base(info: BaseInfo) -> Values:
    return {
        "max_size": quantities.size_as_typed(info.max_size),
        "max_delete": info.max_delete or "off",
        "retention": quantities.retention_as_typed(info.retention),
        "deny": "\n".join(info.deny),
        "block_secrets": "yes" if info.block_secrets else "no",
    }


def _merged_terms(shown: list[str], sent: list[str], stored: list[str]) -> list[str]:
    return fields.merged(shown, separated(sent, whole=shown), stored, _spelling)


def _spelling(term: str) -> str:
    """A term that is only spelt anew stays. What is no term is left for the store to refuse."""
    return squashed(term) or term


_LISTS: dict[str, fields.Merge] = {"deny": _merged_terms, "write": fields.merged}


def _of_link(link: LinkInfo) -> Values:
    return {
        "access": "read" if link.read_only else "all" if link.may_empty else "write",
        "review": "yes" if link.review else "no",
        "where": "anywhere" if link.write is None else "folders",
        "write": "\n".join(link.write or ()),
        "folder": link.folder,
    }


async def _link_of(visit: Visit, agent: str) -> LinkInfo | None:
    return next((each for each in await visit.store.links(agent) if each.base == visit.base), None)


def _new_link(visit: Visit) -> Values:
    return _of_link(LinkInfo("", visit.base, False, False, folder=visit.base))


async def settings(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    info, links = await visit.store.base(visit.base), await visit.store.links()
    here, stored = [link for link in links if link.base == visit.base], _of_base(info)
    return await visit.page(
        "settings",
        status,
        error=error,
        info=info,
        links=here,
        members=await visit.store.members(base=visit.base) if visit.has_people else [],
        stored=stored,
        values=stored | fields.edited(visit, stored, _LISTS),
    )


@one_at_a_time
async def configure(visit: Visit) -> Response:
    info = await visit.store.base(visit.base)
    stored = _of_base(info)
    try:
        fields.check(visit, stored, _OF_BASE)
        if visit.text("back"):
            return await settings(visit)
        options = _options(info, fields.edited(visit, stored, _LISTS))
        seconds = options.get("retention")
        if (
            isinstance(seconds, int)
            and quantities.is_shorter(seconds, info.retention)
            and visit.number("shortens") != seconds
        ):
            return await _ask_to_shorten(visit, stored, seconds)
        now = await visit.store.configure_base(visit.base, **options)
    except KbfsError as error:
        return await settings(visit, status_of(error), not_done(error))
    return visit.go(urls.at(visit.base, "settings"), _saved(visit, info.deny, now.deny))


async def _ask_to_shorten(visit: Visit, stored: Values, seconds: int) -> Response:
    return await visit.page(
        "shorten",
        409,
        seconds=seconds,
        old=stored["retention"],
        new=quantities.retention_as_typed(seconds),
        warning=what_it_erases(seconds, await visit.store.prunable(visit.base, seconds)),
        sent=fields.as_sent(visit, stored),
    )


def _saved(visit: Visit, before: tuple[str, ...], now: tuple[str, ...]) -> str:
    """Names each term that came or went, as the list may not be the one that the person typed."""
    shown = fields.lines(visit.text("was_deny")) if "was_deny" in visit.form else before
    groups = {
        "Now denied": [term for term in now if term not in before],
        "No longer denied": [term for term in before if term not in now],
        "Denied since this form was shown, and kept": [
            term for term in now if term in before and term not in shown
        ],
    }
    news = (f" {words}: {fields.quoted(terms)}." for words, terms in groups.items() if terms)
    return f"The settings are saved.{''.join(news)}"


def _options(info: BaseInfo, changes: Values) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, (title, parse, advice) in _LIMITS.items():
        if name in changes:
            options[name] = parse(changes[name])
            if options[name] is None:
                raise Invalid(f'{title} cannot be "{changes[name]}"; {advice}')
    if "block_secrets" in changes:
        options["block_secrets"] = changes["block_secrets"] == "yes"
    if "deny" in changes:
        terms = fields.lines(changes["deny"])
        options["deny"] = [term for term in terms if term not in info.deny]
        options["allow"] = [term for term in info.deny if term not in terms]
    return options


async def link_form(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    await visit.store.base(visit.base)
    agent, links = visit.text("agent").strip(), await visit.decidable.links()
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
        others=sorted({link.agent for link in links} - linked),
        stored=stored,
        values=stored | changes,
    )


@one_at_a_time
async def link(visit: Visit) -> Response:
    agent = visit.text("agent").strip()
    try:
        known = await _link_of(visit, agent)
        if known and visit.text("is_new"):
            raise Refused(f"{agent} has this base already; change its link under Settings.")
        if not known and "was_access" in visit.form and not visit.text("is_new"):
            raise Refused(f"{agent} has been unlinked since. Check the form to link it anew.")
        stored = _of_link(known) if known else _new_link(visit)
        fields.check(visit, stored, _OF_LINK)
        terms = _terms(stored, fields.edited(visit, stored, _LISTS))
        await _check_reach(visit, agent, renames=terms["folder"] is not None)
        await visit.store.link(agent, visit.base, **terms)
    except KbfsError as error:
        is_secret = error.remedy is Remedy.ALIAS and not visit.rights.has_token
        words = not_done(Denied(_OUT_OF_REACH) if is_secret else error)
        return await link_form(visit, status_of(error), words)
    words = f"{agent} has this base from its next run on."
    if known:
        words = (
            f"Changed the link of {agent}. What it has lost stops at once, in live runs too. What "
            "it has gained may have to wait for its next run."
        )
    return visit.go(urls.at(visit.base, "settings"), words)


async def _check_reach(visit: Visit, agent: str, *, renames: bool) -> None:
    """A link puts text before an agent, which may be another team's. And a name that clashes would
    tell of its other bases."""
    if visit.rights.has_token:
        return
    if not await visit.decidable.links(agent):
        raise Denied(_OUT_OF_REACH)
    if renames:
        raise Denied("To change the base's name in an agent's runs, ask whoever runs kbfs.")


def _terms(stored: Values, changes: Values) -> dict[str, Any]:
    now = stored | changes
    terms: dict[str, Any] = {
        "read_only": now["access"] == "read",
        "may_empty": now["access"] == "all",
        "review": now["review"] == "yes",
        "folder": changes.get("folder"),
    }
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


async def empty(visit: Visit) -> Response:
    if visit.text("name").strip() != visit.base.strip():
        return await settings(visit, 400, f"Nothing was deleted. To empty it, type {visit.base}.")
    deleted = await visit.store.empty(visit.base)
    trash = "Open the trash", urls.at(visit.base, "trash")
    return visit.go(urls.at(visit.base), Said(f"Deleted {count(deleted, 'document')}.", link=trash))
