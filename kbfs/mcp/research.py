"""`search` and `fetch` in the shape that ChatGPT's research needs: JSON, with a link to cite.

A document's id is its BASE/PATH, so the other tools take it as it is. A long text comes in parts,
and the id of a later part has the number of its first character in front, as in `90000:BASE/PATH`.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any

from kbfs.frontends.tools import pages
from kbfs.frontends.tools.calls import Effect
from kbfs.frontends.tools.changing import Documents
from kbfs.frontends.tools.definitions import define
from kbfs.frontends.tools.tools import HITS_A_PAGE, Exclude, Include, Skip, Toolset, Where
from kbfs.model.errors import Invalid
from kbfs.model.texts import placed, unread_notice
from kbfs.search.filters import Filter
from kbfs.search.passages import MOST_HITS

Json = dict[str, Any]
# Gives the address of a document's page, from its base's name and its path in that.
LinkTo = Callable[[str, str], str]

# A fetch shows nothing that a `write` could rely on, so a client that cuts it off does no harm.
_LONGEST_PART = 100_000  # characters
_ID = re.compile(r"(?:([0-9]{1,9}):)?(.*)", re.DOTALL)


class Research:
    """The two tools. As in `Toolset`, docstrings and annotations are what the model reads."""

    def __init__(self, toolset: Toolset, link_to: LinkTo) -> None:
        self._toolset = toolset
        self._link_to = link_to

    async def search(
        self,
        query: Annotated[
            str, "A question or a few words. A phrase in double quotes must be there."
        ],
        path: Annotated[str, "A base or a folder; empty for all bases"] = "",
        offset: Skip = 0,
        include: Include = (),
        exclude: Exclude = (),
        where: Where = (),
    ) -> Json:
        """Finds the documents that best match some words, the best first, each with its best
        passage. A result's id is its BASE/PATH. Case, accents and endings do not matter. Use it
        first when you do not know the exact wording; use grep when you do."""

        async def ranked(documents: Documents) -> Json:
            tops, wanted = await documents.tops(path), min(offset + HITS_A_PAGE, MOST_HITS)
            only = Filter(include, exclude, where)
            hits = (await documents.rank(tops, query, wanted, only))[offset:]
            results = [
                self._about(hit.path) | {"text": placed(hit.place, hit.text)} for hit in hits
            ]
            notice = unread_notice(await documents.unread(tops, only))
            return {"results": results} | ({"notice": notice} if notice else {})

        answer = await self._toolset.perform(Effect.READS, ranked)
        while len(answer["results"]) > 1 and pages.size_of(str(answer)) > self._toolset.max_bytes:
            answer["results"].pop()
        return answer

    async def fetch(self, id: Annotated[str, "The id of a result of search"]) -> Json:
        """Gives a document's text, with a link to cite. If it is long, metadata.next is the id of
        its next part. To change a document, use read."""
        match = _ID.fullmatch(id)
        assert match
        start, path = int(match[1] or 0), match[2]

        async def fetched(documents: Documents) -> Json:
            found = await documents.find(path)
            text, end = (await documents.text(found, of_html=True)).text, start + _LONGEST_PART
            if start > len(text):
                raise Invalid(f"{found.ref} is shorter than that now; fetch it from its start.")
            metadata = {"version": str(found.node.version)}
            metadata |= {"next": f"{end}:{found.ref}"} if end < len(text) else {}
            about = self._about(str(found.ref))
            return about | {"id": id, "text": text[start:end], "metadata": metadata}

        return await self._toolset.perform(Effect.READS, fetched)

    def _about(self, ref: str) -> Json:
        folder, _, path = ref.partition("/")
        base = self._toolset.run.bases[folder].base.name  # the run may know it by an alias
        return {"id": ref, "title": ref, "url": self._link_to(base, path)}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": [*properties]}


_FOUND: dict[str, Json] = {name: {"type": "string"} for name in ("id", "title", "url", "text")}
OUTPUT_SCHEMAS = {
    "search": _object(results={"type": "array", "items": _object(**_FOUND)}),
    "fetch": _object(**_FOUND, metadata={"type": "object"}),
}
TOOLS = {
    name: define(getattr(Research, name), read_only=True, destructive=False)
    for name in OUTPUT_SCHEMAS
}
