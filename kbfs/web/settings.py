"""A base's limits and rules, and emptying it."""

import contextlib
from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from kbfs import BaseInfo, Denied, Invalid, KbfsError
from kbfs.model import quantities
from kbfs.model.phrases import count
from kbfs.model.wording import what_it_erases
from kbfs.text.terms import separated, squashed
from kbfs.web import fields, urls
from kbfs.web.fields import Values
from kbfs.web.visit import Said, Visit, not_done, one_at_a_time, status_of

_LOGGED = 20
_LIMITS: dict[str, tuple[str, Callable[[str], object], str]] = {
    "max_size": ("The largest document", quantities.parse_max_size, quantities.GIVE_A_SIZE),
    "max_delete": ("The most deletions", quantities.parse_max_delete, quantities.GIVE_A_LIMIT),
    "retention": ("The time to keep history", quantities.parse_retention, quantities.GIVE_A_TIME),
    "quota": ("The quota", quantities.parse_quota, quantities.GIVE_A_QUOTA),
    "run_quota": ("The quota of a run", quantities.parse_quota, quantities.GIVE_A_QUOTA),
}
# The denied terms are not here: two owners' changes to those always fit together.
_OF_BASE = {name: title.lower() for name, (title, _, _) in _LIMITS.items()}
_OF_BASE["block_secrets"] = "the refusal of keys and passwords"


def _of_base(info: BaseInfo) -> Values:
    return {
        "max_size": quantities.size_as_typed(info.max_size),
        "max_delete": info.max_delete or "off",
        "retention": quantities.retention_as_typed(info.retention),
        "quota": quantities.size_as_typed(info.quota) if info.quota else "off",
        "run_quota": quantities.size_as_typed(info.run_quota) if info.run_quota else "off",
        "deny": "\n".join(info.deny),
        "block_secrets": "yes" if info.block_secrets else "no",
    }


def _merged_terms(shown: list[str], sent: list[str], stored: list[str]) -> list[str]:
    return fields.merged(shown, separated(sent, whole=shown), stored, _spelling)


def _spelling(term: str) -> str:
    """A term that is only spelt anew stays. What is no term is left for the store to refuse."""
    return squashed(term) or term


_LISTS: dict[str, fields.Merge] = {"deny": _merged_terms}


async def settings(visit: Visit, status: int = 200, error: str | None = None) -> Response:
    info, links = await visit.store.base(visit.base), await visit.store.links()
    here, stored = [link for link in links if link.base == visit.base], _of_base(info)
    if not visit.rights.may("token"):
        del stored["quota"]  # it is no field of their form
    unlinked, log = [], []
    with contextlib.suppress(Denied):  # the server has an agent's credential, or the role has gone
        unlinked = await visit.store.unlinked(visit.base)
        log = await visit.store.settings_log(visit.base, limit=_LOGGED)
    return await visit.page(
        "settings",
        status,
        error=error,
        info=info,
        links=here,
        unlinked=unlinked,
        log=log,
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


async def empty(visit: Visit) -> Response:
    if visit.text("name").strip() != visit.base.strip():
        return await settings(visit, 400, f"Nothing was deleted. To empty it, type {visit.base}.")
    deleted = await visit.store.empty(visit.base)
    trash = "Open the trash", urls.at(visit.base, "trash")
    return visit.go(urls.at(visit.base), Said(f"Deleted {count(deleted, 'document')}.", link=trash))
