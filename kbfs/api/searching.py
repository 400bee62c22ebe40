"""Finding text, and the index that makes it quick."""

import functools
from collections.abc import Callable, Sequence

from kbfs.api import checks
from kbfs.api.session import Methods, operation
from kbfs.model.tallies import Tally
from kbfs.run import paths
from kbfs.search import grepping, ranking
from kbfs.search.globs import PathFilter
from kbfs.search.matching import Grepped, Matcher, Options
from kbfs.search.passages import MOST_HITS, Hit
from kbfs.store import index
from kbfs.store.reader import Reader


class Searching(Methods):
    """The store's methods for grep, ranked search and the index."""

    @operation
    async def grep(
        self,
        ref: str,
        pattern: str,
        *,
        fixed: bool = False,
        perl: bool = False,
        ignore_case: bool = False,
        words: bool = False,
        whole_lines: bool = False,
        invert: bool = False,
        only_matching: bool = False,
        before: int = 0,
        after: int = 0,
        most: int | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        exclude_folders: Sequence[str] = (),
        every_document: bool = False,
        timeout: float = 20,
        found: Callable[[Grepped], None] | None = None,
    ) -> list[Grepped]:
        """Searches BASE[/PATH] as `grep -rnE` does, with options that stand for its own. `most` is
        its -m, and `perl` its -P. `every_document` also gives those with no match. With `found`,
        results are handed to it as they come, and the list stays empty."""
        where, results = checks.ref(ref), list[Grepped]()
        options = Options(
            *(bool(fixed), bool(ignore_case), bool(words)),
            *(bool(whole_lines), bool(invert), bool(only_matching)),
            checks.number(before, "before"),
            checks.number(after, "after"),
            checks.optional_number(most, "most"),
            PathFilter(
                checks.texts(include, "include"),
                checks.texts(exclude, "exclude"),
                checks.texts(exclude_folders, "exclude_folders"),
            ),
            bool(perl),
        )
        matcher = Matcher(checks.text(pattern, "pattern"), options, timeout)
        search = functools.partial(paths.search, await self._reader(where.base), where)
        await grepping.grep(search, matcher, found or results.append, every_document=every_document)
        return results

    @operation
    async def rank(
        self, ref: str, query: str, *, limit: int = 10, offset: int = 0, among: Sequence[Tally] = ()
    ) -> list[Hit]:
        """The documents below BASE[/FOLDER] that best match some words and "quoted phrases", by
        BM25, the best first. Each comes with its best passage. To compare the hits of several
        bases, give each call the `tally` of all those bases as `among`."""
        where, query = checks.ref(ref), checks.text(query, "query")
        limit = checks.number(limit, "limit", MOST_HITS, least=1)
        offset = checks.number(offset, "offset")
        if not all(isinstance(each, Tally) for each in among):
            raise checks.wrong_type("among", "a list of Tally", among)
        area = await paths.area(await self._reader(where.base), where)
        return await ranking.rank(area, query, limit, offset, among)

    @operation
    async def tally(self, base: str, query: str) -> Tally:
        """How common the words of a query are in a base."""
        where = checks.ref(base)
        area = await paths.area(await self._reader(where.base), where)
        return await ranking.tally(area, checks.text(query, "query"))

    @operation
    async def build_index(
        self, base: str, *, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> int:
        """Gives a base an index, or brings its index up to date, and says how many documents were
        waiting. From then on, whoever writes to the base keeps it up."""
        return await index.build(await self._reader(base), progress)

    @operation
    async def drop_index(self, base: str) -> None:
        """Removes a base's index. Searches give the same answers without it."""
        await self._database.drop_index((await self._reader(base)).base.id)

    @operation
    async def unindexed(self, base: str) -> int:
        """How many documents a search must scan: all of them, if the base has no index."""
        return await self._database.unindexed((await self._reader(base)).base.id)

    async def _reader(self, base: str) -> Reader:
        return await Reader.open(self._database, checks.text(base, "base"))
