"""Works out what approving a proposal would do now. Showing it and approving it share this.

It surveys the nodes that the proposal touches, reads and merges the texts that others have edited
since, and passes both to the pure `plan_approval`. It stores nothing: merged texts stay in memory
until an approval uploads them.
"""

from collections.abc import Collection

import trio

from kbfs.model.nodes import Content
from kbfs.model.proposals import Proposed
from kbfs.planners import approval
from kbfs.planners.approval import Forecast
from kbfs.store.contents import Contents, same_bytes
from kbfs.store.messages import ProposedIn
from kbfs.store.planning import Surveyor, survey_for
from kbfs.store.reader import Reader
from kbfs.text import merge
from kbfs.text.appending import appended


def merged_text(change: Proposed, was: bytes, stored: bytes, new: bytes) -> bytes | None:
    """Merges a proposed text into the stored one, or gives None for a clash. As in a run with no
    review, an append goes on the end of whatever is stored."""
    if change.appends and new.startswith(was):
        return appended(was, new, stored)
    return merge.merge(was, stored, new)


class Forecaster:
    """Holds one proposal's changes, and plans their approval as often as it is asked."""

    def __init__(
        self, reader: Reader, number: int, found: list[ProposedIn], contents: Contents | None = None
    ) -> None:
        self.contents = contents or Contents(reader)
        self.own = [each for each in found if each.proposal == number]
        self.changes = [each.change for each in self.own]
        self._reader = reader
        self._new_folders = {c.node: c for _, c, *_ in found if c.kind == "folder" and not c.origin}

    @classmethod
    async def open(cls, reader: Reader, number: int) -> "Forecaster":
        return cls(reader, number, await reader.database.proposed(reader.base.id, number))

    async def forecast(
        self, only: Collection[str] | None = None, *, survey_of: Surveyor | None = None
    ) -> Forecast:
        """Plans the approval of all the changes, or of those to the nodes in `only`. `survey_of`
        shows another tree than the stored one."""
        survey_of = survey_of or self._reader.survey
        chosen = [each for each in self.changes if only is None or each.node in only]
        journal, nodes = approval.journal_of(chosen, self._new_folders), [c.node for c in chosen]
        survey = await survey_for(survey_of, journal, nodes)
        while journal.merge_twins(survey.occupant):
            survey = await survey_for(survey_of, journal, nodes)
        merged: dict[str, Content] = {}
        texts: dict[Content, bytes] = {}
        for change in chosen:
            if approval.needs_merge(change, stored := survey.nodes.get(change.node)):
                assert stored
                # A symlink's target is no text to merge into.
                given = change if stored.kind == "document" else change._replace(kind=stored.kind)
                content, text = await merged_content(self.contents, given, stored.content)
                if content:
                    merged[change.node] = content
                    texts |= {} if text is None else {content: text}
        decided = approval.plan_approval(chosen, journal, survey, merged)
        return Forecast(chosen, survey, decided, merged, texts)


async def merged_content(
    contents: Contents, change: Proposed, stored: Content
) -> tuple[Content | None, bytes | None]:
    """Merges a change into a stored document, and gives the content, or None for a clash. A text
    that is new is given too, and `contents` holds it."""
    assert change.content
    was = change.was or Content.of(b"")
    # Appends give the same bytes another hash.
    if await same_bytes(contents.source(change.content), contents.source(stored)):
        return stored, None
    if change.was and await same_bytes(contents.source(was), contents.source(stored)):
        return change.content, None
    sides = was, stored, change.content
    if change.kind != "document" or merge.is_too_large(*(side.size for side in sides)):
        return None, None
    old, now, new = [await contents.whole(side) for side in sides]
    text = await trio.to_thread.run_sync(merged_text, change, old, now, new)
    if text is None or text == now:
        return None if text is None else stored, None
    return contents.hold(text), text
