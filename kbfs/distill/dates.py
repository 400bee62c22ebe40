"""The day that a heading, a file name or a field gives."""

import re
from datetime import date

from kbfs.text.terms import squashed

_MONTHS = {
    name: number
    for names in (
        "january february march april may june july august september october november december",
        "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
    )
    for number, month in enumerate(names.split(), 1)
    for name in (month, month[:3])
} | {"sept": 9}
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|º)?"
_NAME = r"(?P<month>[^\W\d_]{3,9})\.?"
_TIME = r"(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?)?"
_EITHER_WAY = re.compile(rf"(?<![\d.])(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}(?!\d){_TIME}")
_FORMS = (
    re.compile(rf"(?<![\d.]){_YEAR}[-/._](?P<month>\d\d?)[-/._](?P<day>\d\d?)(?!\d){_TIME}"),
    re.compile(rf"(?<!\d){_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?!\d)"),
    re.compile(rf"\b{_DAY}[ -](?:de |of )?{_NAME},?[ -](?:de )?{_YEAR}\b{_TIME}"),
    re.compile(rf"\b{_NAME} {_DAY},? {_YEAR}\b{_TIME}"),
    _EITHER_WAY,
)


def split_date(text: str) -> tuple[date | None, str]:
    """The day, and the text without it. 03/04/2026 gives none, as it could be either of two."""
    for form in _FORMS:
        for match in form.finditer(text):
            name, day = match["month"], int(match["day"])
            month = int(name) if name.isdecimal() else _MONTHS.get(squashed(name), 0)
            if form is _EITHER_WAY:
                if day != month and max(day, month) <= 12:
                    continue
                month, day = sorted((month, day))
            try:
                found = date(int(match["year"]), month, day)
            except ValueError:
                continue
            before, after = text[: match.start()].rstrip("([ "), text[match.end() :].lstrip(")] ")
            return found, f"{before} {after}".strip(" :,|·-\u2013\u2014")
    return None, text
