"""The bounds on what a reader's browser must lay out. A few kilobytes can take it minutes."""

import re
from dataclasses import dataclass, field

from kbfs.web.markdown.pieces import NotRendered

_DEEPEST = 128
_MOST_COLUMNS = 1000
_MOST_PLACES = 200_000  # rows times columns, in all of a text's tables
_TAG = re.compile(r'<(/?)(?!(?:br|hr|img|input|wbr)\b)(\w+)((?: [\w-]+="[^"]*")*)>')
_SPAN = re.compile(r' (col|row)(?:umn)?span="([0-9]+)"')


@dataclass
class _Table:
    """A browser keeps a place for each row in each column, whether or not a cell is there."""

    rows: int = 0
    columns: int = 0
    ends: list[int] = field(default_factory=list)  # the last row of what takes each place in this

    def add_row(self) -> None:
        self.rows += 1
        self.ends = [end for end in self.ends if end >= self.rows]

    def add_cell(self, attributes: str) -> None:
        spans = {way: int(number) for way, number in _SPAN.findall(attributes)}
        self.ends += [self.rows + spans.get("row", 1) - 1] * spans.get("col", 1)
        self.columns = max(self.columns, len(self.ends))


def check_layout(html: str) -> None:
    """Takes the sanitizer's HTML, in which tags are balanced and every value is in quotes."""
    depth, places, tables = 0, 0, [_Table()]
    for tag in _TAG.finditer(html):
        is_end, name, attributes = tag.groups()
        depth += -1 if is_end else 1
        if name in ("table", "mtable"):
            if is_end:
                done = tables.pop()
                places += done.rows * done.columns
            else:
                tables.append(_Table())
        elif name in ("tr", "mtr") and not is_end:
            tables[-1].add_row()
        elif name in ("td", "th", "mtd") and not is_end:
            tables[-1].add_cell(attributes)
        if depth > _DEEPEST:
            raise NotRendered("its tags or formulas nest too deep")
        if tables[-1].columns > _MOST_COLUMNS or places > _MOST_PLACES:
            raise NotRendered("its tables are too large")
