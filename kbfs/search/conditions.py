"""What a condition on front matter means, such as `status=draft` or `date>=2026-03`."""

import operator
import re
from decimal import Decimal
from typing import NamedTuple

from kbfs.model.phrases import shortened
from kbfs.search.patterns import BadPattern
from kbfs.text.front_matter import Fields, plain

_LONGEST = 1000
_FORM = re.compile(r"([^!<>=]+)(?:(==|!=|<=|>=|[=<>])(.*))?", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:[0-9]++(?:\.[0-9]*)?|\.[0-9]+)")
_DAY = re.compile(r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})(?:[t ].*)?")
_PERIOD = re.compile(r"([0-9]{4})(?:-(0?[1-9]|1[0-2])(?:-(0?[1-9]|[12][0-9]|3[01]))?)?")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TRUTHS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
# People write these as `a, b`, with no brackets.
_LISTS = ("tags", "categories", "keywords", "aliases")


class Condition(NamedTuple):
    """A key, and what one of its values must be. With no sign, it need only have one."""

    key: str
    sign: str
    wanted: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        form, shown = _FORM.fullmatch(text), shortened(text, 60)
        if len(text) > _LONGEST:
            raise BadPattern(f"A condition has at most {_LONGEST:,} characters; shorten it.")
        if not form or not form[1].strip() or (not form[2] and ": " in text):
            raise BadPattern(
                f'"{shown}" is no condition; write KEY, or KEY=VALUE with =, !=, <, <=, > or >=.'
            )
        sign, wanted = (form[2] or "").replace("==", "="), plain(form[3] or "")
        if len(wanted) > 1 and wanted[0] == wanted[-1] and wanted[0] in "'\"":
            wanted = wanted[1:-1]
        if sign and not wanted:
            raise BadPattern(f'"{shown}" has no value; give one, or the key alone for any.')
        if sign in _ORDERS and not (_NUMBER.fullmatch(wanted) or _PERIOD.fullmatch(wanted)):
            raise BadPattern(f'In "{shown}", {sign} takes a number, or a date such as 2026-03-01.')
        return cls(plain(form[1]), sign, wanted)

    def holds(self, fields: Fields) -> bool:
        values = [*map(plain, fields.get(self.key, ()))]
        if self.key in _LISTS:
            values += [item.strip() for value in values for item in value.split(",")]
        if self.key == "tags":  # Obsidian takes a tag with its # or without
            names = [value.removeprefix("#") for value in values]
            values = names + [f"#{name}" for name in names]
        if self.sign in _ORDERS:
            pairs = filter(None, (_comparable(value, self.wanted) for value in values))
            return any(_ORDERS[self.sign](*pair) for pair in pairs)
        if not self.sign:
            return bool(values)
        return any(map(self._is_wanted, values)) == (self.sign == "=")

    def _is_wanted(self, value: str) -> bool:
        """Numbers are compared as they are written, since version 1.10 is not 1.1."""
        if _DAY.fullmatch(value) and (pair := _comparable(value, self.wanted)):
            return pair[0] == pair[1]
        return self.wanted in (value, _TRUTHS.get(value))


def _comparable(value: str, wanted: str) -> tuple[list[Decimal], list[Decimal]] | None:
    """Both as numbers, or as dates. A date is cut to the year, month or day that is wanted."""
    if (day := _DAY.fullmatch(value)) and (period := _PERIOD.fullmatch(wanted)):
        parts = [Decimal(part) for part in period.groups() if part]
        return [*map(Decimal, day.groups()[: len(parts)])], parts
    if _NUMBER.fullmatch(value) and _NUMBER.fullmatch(wanted):
        return [Decimal(value)], [Decimal(wanted)]
    return None
