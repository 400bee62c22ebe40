"""The people who may use a base on the page."""

from kbfs.api import checks
from kbfs.api.session import Methods, operation
from kbfs.model.errors import Unknown
from kbfs.model.members import ROLES, Member, Role
from kbfs.store import lookups


class Members(Methods):
    """The store's methods for members."""

    @operation
    async def members(self, *, user: str | None = None, base: str | None = None) -> list[Member]:
        """Every member, by base and then by name."""
        user = None if user is None else checks.person(user, "user")
        await lookups.check_filters(self._database, checks.optional_text(base, "base"), None)
        return await self._database.members(user, base)

    @operation
    async def add_member(self, user: str, base: str, role: Role) -> Member:
        """Gives a person a role in a base, in place of any that they had."""
        user, role = checks.person(user, "user"), checks.choice(role, "role", ROLES)
        found = await self._database.base(checks.text(base, "base"))
        await self._database.add_member(found.id, user, role)
        return Member(user, base, role)

    @operation
    async def remove_member(self, user: str, base: str) -> None:
        """Takes a base from a person, from their next request on."""
        found = await self._database.base(checks.text(base, "base"))
        if not await self._database.remove_member(found.id, user := checks.person(user, "user")):
            raise Unknown(f'"{user}" is no member of {base}; check the spelling.')
