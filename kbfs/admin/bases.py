"""Bases and their settings."""

import errno
import re
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from kbfs import checks
from kbfs.model.catalog import BaseInfo, Prunable
from kbfs.model.errors import Errno, Invalid, Remedy, Unknown
from kbfs.model.names import check_title
from kbfs.model.nodes import new_id
from kbfs.model.quantities import LARGEST_DOCUMENT, LARGEST_QUOTA, LONGEST_RETENTION
from kbfs.run.command import author
from kbfs.store.calls import Database
from kbfs.store.messages import BaseSettings

_LONGEST_TERM = 200


async def bases(database: Database) -> list[BaseInfo]:
    """Every base, with its size and its settings."""
    return await database.bases()


async def base(database: Database, name: str) -> BaseInfo:
    """One base, with its size and its settings."""
    checks.text(name, "name")
    for each in await database.bases():
        if each.name == name:
            return each
    raise Unknown(f'There is no base "{name}".').advising(Remedy.LIST_BASES)


async def create_base(database: Database, name: str, *, exist_ok: bool = False) -> None:
    """Makes an empty base."""
    check_title(checks.text(name, "name"), "a base")
    if not await database.create_base(name, new_id(), time.time_ns(), author()) and not exist_ok:
        raise Errno(errno.EEXIST, f'A base "{name}" exists already; choose another name.')


async def configure_base(
    database: Database,
    name: str,
    *,
    max_size: int | None = None,
    max_delete: int | str | None = None,
    retention: timedelta | int | Literal["forever"] | None = None,
    deny: Sequence[str] = (),
    allow: Sequence[str] = (),
    block_secrets: bool | None = None,
    quota: int | Literal["off"] | None = None,
    run_quota: int | Literal["off"] | None = None,
) -> BaseInfo:
    """Changes the settings that are given. `max_size` is in bytes; `max_delete` is a count, a
    share such as "20%", or "off"; a `retention` that is a number is in seconds. The terms in
    `deny` are added to its deny-list, and those in `allow` are taken off it. Commas and
    semicolons separate terms. `quota` limits the bytes that the base stores, history included, and
    `run_quota` those that one run of an agent adds."""
    known = {_key(term): term for term in (await base(database, name)).deny}
    denied = {_key(term): term for term in checked_terms(deny, "deny")}
    allow = checked_terms(allow, "allow", whole=[*known.values()])
    allowed = [known.get(_key(term)) for term in allow]
    if None in allowed:
        raise Unknown(
            f'"{allow[allowed.index(None)]}" is not denied in {name}; check its spelling.'
        )
    changed = BaseSettings()
    if denied or allowed:
        changed["deny"] = [term for key, term in denied.items() if key not in known]
        changed["allow"] = [*filter(None, allowed)]
    if max_size is not None:
        changed["max_size"] = checks.number(max_size, "max_size", LARGEST_DOCUMENT, least=1)
    if max_delete is not None:
        changed["max_delete"], changed["max_delete_is_percent"] = _delete_limit(max_delete)
    if retention is not None:
        changed["retention"] = _seconds(retention)
    if block_secrets is not None:
        changed["block_secrets"] = bool(block_secrets)
    if quota is not None:
        changed["quota"] = _quota(quota, "quota")
    if run_quota is not None:
        changed["run_quota"] = _quota(run_quota, "run_quota")
    if changed:
        await database.configure_base((await database.base(name)).id, changed, author())
    return await base(database, name)


async def prunable(database: Database, name: str, retention: timedelta | int) -> Prunable:
    """What `gc` would erase if a base had this retention. It changes nothing."""
    seconds = _seconds(retention)
    base = (await database.base(checks.text(name, "name"))).id
    return Prunable(0, 0, 0) if seconds is None else await database.prunable(base, seconds)


async def delete_base(database: Database, name: str) -> None:
    """Erases a base and its history. This cannot be undone."""
    await database.delete_base((await database.base(checks.text(name, "name"))).id, author())


def _key(term: str) -> str:
    from kbfs.text.terms import squashed  # its patterns would slow every command's start

    return squashed(term)


def checked_terms(given: Sequence[str], name: str, whole: Sequence[str] = ()) -> list[str]:
    from kbfs.text.terms import separated

    if isinstance(given, str):
        raise checks.wrong_type(name, "a list of terms", given)
    terms = separated([checks.text(text, name) for text in given], whole)
    for term in terms:
        if not 2 <= len(_key(term)) <= _LONGEST_TERM or not term.isprintable():
            raise Invalid(
                f'"{term[:_LONGEST_TERM]}" is no term; give 2 to {_LONGEST_TERM} letters or '
                "digits, on one line."
            )
    return terms


def _delete_limit(limit: int | str) -> tuple[int | None, bool]:
    """Parses `max_delete` into a limit, and whether that is in percent."""
    if not isinstance(limit, str):
        return checks.number(limit, "max_delete"), False
    if limit == "off":
        return None, False
    match = re.fullmatch(r"([0-9]{1,9})(%?)", limit)
    if not match or (match[2] and int(match[1]) > 100):
        raise Invalid('max_delete is no limit; give a count, a share such as "20%", or "off".')
    return int(match[1]), bool(match[2])


def _quota(quota: int | Literal["off"], name: str) -> int | None:
    if quota == "off":
        return None
    if not isinstance(quota, int):
        raise checks.wrong_type(name, 'a number of bytes or "off"', quota)
    return checks.number(quota, name, LARGEST_QUOTA, least=1)


def _seconds(retention: timedelta | int | Literal["forever"]) -> int | None:
    if retention == "forever":
        return None
    if isinstance(retention, timedelta):
        retention = retention // timedelta(seconds=1)
    elif not isinstance(retention, int):
        raise checks.wrong_type("retention", 'a timedelta, seconds or "forever"', retention)
    return checks.number(retention, "retention", LONGEST_RETENTION)
