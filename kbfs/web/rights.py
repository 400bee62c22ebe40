"""What a caller may do. The store itself hides the bases of which a person is no member."""

from collections.abc import Mapping
from typing import Any, Literal

from kbfs import AsyncStore, Conflict, Denied
from kbfs.model.access import Role, suffices
from kbfs.web.access import Caller

Need = Role | Literal["token"]


class Rights:
    """One request's. Roles are read anew for each, so a change of membership holds at once."""

    def __init__(self, store: AsyncStore, caller: Caller) -> None:
        self._store = store
        self._roles: dict[str, Role] = {}
        self.person, self.has_token = caller.person, caller.has_token

    def store(self, role: Role) -> AsyncStore:
        """The store, with only the bases in which the caller has this role."""
        if self.person is None:
            return self._store
        if self.has_token:
            return self._store.acting_as(self.person)
        return self._store.seen_by(self.person, role)

    def may(self, need: Need, base: str | None = None) -> bool:
        return self.has_token or (need != "token" and suffices(self._roles.get(base or ""), need))

    def owns_any(self) -> bool:
        return self.has_token or "owner" in self._roles.values()

    def may_give_token(self, agent: str) -> bool:
        base, slash, _ = agent.partition("/")
        return self.has_token or bool(slash and self.may("owner", base))

    async def may_resolve(self, conflict: Conflict) -> bool:
        """An editor decides only about what they themselves have saved or uploaded."""
        if self.may("owner", conflict.base):
            return True
        is_own = self.may("editor", conflict.base) and conflict.agent == self.person
        return is_own and (await self.store("viewer").run_info(conflict.run)).mode == "command"

    async def check(self, need: Need, address: Mapping[str, str], kind: str) -> None:
        """Raises unless the caller has what is needed for the thing at an address, whose first
        word is `kind`. What is hidden gets the same answer as what does not exist."""
        if self.has_token:
            return
        self._roles = {m.base: m.role for m in await self._store.members(user=self.person)}
        if need == "token":
            raise Denied("Only whoever has the token of `kbfs serve` can do that.")
        bases = await self._bases_at(address, kind)
        if bases and not any(self.may(need, base) for base in bases):
            raise Denied(
                f"That is for an {need} of {bases[0]}, and your role there is "
                f"{self._roles.get(bases[0], 'viewer')}."
            )

    async def _bases_at(self, address: Mapping[str, str], kind: str) -> list[str]:
        store = self.store("viewer")
        if "base" in address:
            return [(await store.base(address["base"])).name]
        if "run" in address:
            return [*(await store.run_info(address["run"])).bases]
        if "id" not in address:
            return []
        find = {"conflicts": store.conflict, "holds": store.hold}.get(kind, store.proposal)
        found: Any = await find(int(address["id"]))
        return [found.base]
