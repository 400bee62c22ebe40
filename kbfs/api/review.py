"""Proposals: what runs under review have changed."""

from collections.abc import Sequence

from kbfs.api import checks
from kbfs.api.session import Methods, operation
from kbfs.model.errors import Invalid
from kbfs.model.records import Proposal
from kbfs.review import operations
from kbfs.review.operations import Approved, ProposalDetails
from kbfs.store import lookups

_LONGEST_REASON = 1000
_ALL = slice(None)


class Review(Methods):
    """The store's methods for proposals."""

    @operation
    async def proposals(
        self, *, base: str | None = None, run: str | None = None, closed_too: bool = False
    ) -> list[Proposal]:
        """The proposals that wait for a decision, oldest first."""
        base, run = checks.optional_text(base, "base"), checks.optional_text(run, "run")
        await lookups.check_filters(self._database, base, run)
        return await self._database.proposals(base=base, run=run, closed_too=closed_too)

    @operation
    async def proposal(self, id: int) -> Proposal:
        """One proposal, open or decided."""
        return await lookups.proposal(self._database, _checked(id))

    @operation
    async def proposal_details(self, id: int, *, diffs: slice = _ALL) -> ProposalDetails:
        """What approving a proposal would do now, by path. `diffs` says which of its changes come
        with their diffs."""
        if not isinstance(diffs, slice):
            raise checks.wrong_type("diffs", "a slice", diffs)
        return await operations.show(self._database, _checked(id), diffs)

    @operation
    async def approve(
        self,
        id: int,
        *,
        only: Sequence[str] | None = None,
        ids: Sequence[str] | None = None,
        expect: str | None = None,
        force: bool = False,
    ) -> Approved:
        """Lands a proposal in one transaction. A document that clashes becomes a conflict.

        `only` chooses the changes at or below some paths, and `ids` some changes by id; the rest is
        dropped. With `expect`, a fingerprint from `proposal_details`, it lands just as that showed
        it, or is refused. It takes `force` to leave the base empty.
        """
        paths = _texts(only, "only")
        chosen = _texts(ids, "ids")
        if (paths, chosen) != (None, None) and not (paths or chosen):
            raise Invalid("No change is chosen; choose one, or reject the proposal.")
        return await operations.approve(
            self._database,
            _checked(id),
            only=paths and [path.removeprefix("./").strip("/") or "/" for path in paths],
            ids=chosen,
            expect=checks.optional_text(expect, "expect"),
            force=bool(force),
        )

    @operation
    async def reject(self, id: int, reason: str | None = None) -> Proposal:
        """Closes a proposal, and changes no document. Its agent's runs are told the reason."""
        if len(checks.optional_text(reason, "reason") or "") > _LONGEST_REASON:
            raise Invalid(f"The reason is too long; give at most {_LONGEST_REASON:,} characters.")
        return await operations.reject(self._database, _checked(id), reason or None)


def _checked(id: int) -> int:
    return checks.number(id, "id", checks.INT8)


def _texts(values: Sequence[str] | None, name: str) -> list[str] | None:
    if isinstance(values, str):
        raise checks.wrong_type(name, "a list of str", values)
    return None if values is None else [checks.text(each, name) for each in values]
