"""Judges a save in place before it is closed.

Such a save is whole only at `close`, and shells ignore an error from that call. So a write that may
be the last is judged as if it were. A write that looks like a full buffer is let through: it comes
from a program that has more to write, and that does check its `close`.

The guess rests on the write's size and alignment (`Piece`), and on how far into the stored text the
bytes written so far reach (`Reach`).
"""

from typing import NamedTuple

from kbfs.run import Offer, Situation, Workspace
from kbfs.text import merge, sniffing
from kbfs.text.fragments import Reach

_PAGE = 4096


class Piece(NamedTuple):
    """One write, or with no data a truncation to `offset`."""

    offset: int
    data: bytes
    is_first: bool

    @property
    def is_aligned(self) -> bool:
        """Whether it ends where programs and the kernel split a long write."""
        size = len(self.data)
        return size > 0 and 0 in (size % _PAGE, (self.offset + size) % _PAGE)

    @property
    def has_several_lines(self) -> bool:
        return self.data.count(b"\n") > 1

    @property
    def is_large(self) -> bool:
        return len(self.data) >= _PAGE

    @property
    def may_be_last(self) -> bool:
        """Whether it may end the text of a writer that will not check its `close`."""
        return not self.is_large and not self.is_aligned

    @property
    def is_sure_to_be_judged(self) -> bool:
        """Whether `check` will judge it, given that it ends a text that others have changed."""
        return (self.is_first or self.may_be_last) and self.has_several_lines


def may_go_on(piece: Piece, reach: Reach) -> bool:
    """Whether more is likely to follow the first piece of a text."""
    return reach is not Reach.THE_END and (
        piece.is_aligned or (piece.is_large and reach is Reach.STOPS_INSIDE)
    )


def looks_whole(piece: Piece, reach: Reach) -> bool:
    """Whether there is evidence that a refused writer had nothing more. One that writes line by
    line gives none."""
    is_a_block = piece.is_first or piece.has_several_lines
    return reach is Reach.THE_END and is_a_block and not piece.is_aligned


async def check(workspace: Workspace, offer: Offer, situation: Situation, piece: Piece) -> int:
    """Raises `Refused` if the save cannot land after this write, and otherwise returns how many
    bytes it has compared."""
    stored, size = situation.stored, offer.source.size
    if stored is None or situation.is_blocked:
        await workspace.refuse(offer, situation, partial=not piece.is_first or piece.is_large)
    if await workspace.has_evidence(offer, situation) or (not piece.data and not piece.offset):
        return 0
    # A line that equals the stored bytes at its offset proves nothing: a correct save has it too.
    if piece.data:
        is_same = piece.data == await workspace.contents.read(
            stored.content, piece.offset, len(piece.data)
        )
    else:
        is_same = piece.offset == stored.size
    is_text = sniffing.is_text(piece.data) and not merge.is_too_large(size, stored.size)
    is_a_part = not is_text or not piece.has_several_lines
    if is_same and is_a_part and not await workspace.is_outdated(offer, situation):
        return 0
    is_at_end = piece.offset + len(piece.data) == size
    if is_text and not piece.may_be_last and not (piece.is_first and is_at_end):
        return 0
    judged = await workspace.judge_text(offer, situation)
    if situation.is_clear and judged.reach is not Reach.THE_END:
        return judged.compared  # it has read after a refusal, so only a whole text can be in doubt
    is_text = is_text and judged.outside is not None and judged.outside.text is not None
    if judged.refused and not (is_text and may_go_on(piece, judged.reach)):
        await workspace.refuse(
            offer, situation, judged, partial=not looks_whole(piece, judged.reach)
        )
    return max(judged.compared, size + stored.size)
