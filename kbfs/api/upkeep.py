"""Pruning, erasing and verifying. Only the store's owner may do these."""

from kbfs import settings
from kbfs.admin import pruning
from kbfs.admin.pruning import Pruned
from kbfs.api import checks
from kbfs.api.session import Methods, operation
from kbfs.model.catalog import Problem, Purged
from kbfs.model.errors import Unknown
from kbfs.model.remedies import Remedy
from kbfs.run.command import command
from kbfs.store.reader import Reader


class Upkeep(Methods):
    """The store's methods for gc, purge and check."""

    @operation
    async def gc(self, base: str | None = None) -> list[Pruned]:
        """Prunes what is older than each base's retention, or one's, and frees unused content."""
        database, base = self._database, checks.optional_text(base, "base")
        names = [each.name for each in await database.bases()] if base is None else [base]
        return [await pruning.prune(await Reader.open(database, name)) for name in names]

    @operation
    async def purge(self, ref: str) -> Purged:
        """Erases a document for good, with its history and conflicts, and clears the cache in
        $KBFS_CACHE. The result names what else has some of the same content."""
        where = checks.ref(ref)
        async with command(self._database, where.base, "purge") as writer:
            done = await pruning.purge(writer, where)
        if not done.documents and not done.conflicts:
            missing = Unknown(f"There is no document {where}, not even in the trash.")
            raise missing.advising(Remedy.LIST_DOCUMENTS, base=where.base)
        if cache := settings.cache_file():
            cache.unlink(missing_ok=True)
        return done

    @operation
    async def check(self) -> list[Problem]:
        """Verifies every base's tree, versions and content hashes. A sound store gives []."""
        return await self._database.check()
