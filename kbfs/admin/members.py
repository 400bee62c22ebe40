"""The people who may use a base on the page."""

from kbfs import checks
from kbfs.model.access import ROLES, Member, Role
from kbfs.model.errors import Unknown
from kbfs.run.command import author
from kbfs.store import lookups
from kbfs.store.calls import Database


async def members(
    database: Database, *, user: str | None = None, base: str | None = None
) -> list[Member]:
    """Every member, by base and then by name."""
    user = None if user is None else checks.person(user, "user")
    await lookups.check_filters(database, checks.optional_text(base, "base"), None)
    return await database.members(user, base)


async def add_member(database: Database, user: str, base: str, role: Role) -> Member:
    """Gives a person a role in a base, in place of any that they had."""
    user, role = checks.person(user, "user"), checks.choice(role, "role", ROLES)
    found = await database.base(checks.text(base, "base"))
    await database.add_member(found.id, user, role, author())
    return Member(user, base, role)


async def remove_member(database: Database, user: str, base: str) -> None:
    """Takes a base from a person, from their next request on."""
    found = await database.base(checks.text(base, "base"))
    if not await database.remove_member(found.id, user := checks.person(user, "user"), author()):
        raise Unknown(f'"{user}" is no member of {base}; check the spelling.')
