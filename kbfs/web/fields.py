"""A form that shows stored values, and changes only those that the person has changed.

Each field comes with a hidden `was_` twin. So a form that is sent late, or again after Back, does
not undo what someone else has set meanwhile. In a list, that holds for each line.
"""

from collections.abc import Callable, Mapping, Sequence

from kbfs import Refused
from kbfs.web.visit import Visit

Values = dict[str, str]
# Makes one list of the lines that were shown, those that were sent, and those that are stored.
Merge = Callable[[list[str], list[str], list[str]], list[str]]


def lines(value: str) -> list[str]:
    return [line for line in map(str.strip, value.splitlines()) if line]


def merged(
    shown: list[str], sent: list[str], stored: list[str], key: Callable[[str], str] = str
) -> list[str]:
    """The stored lines, without those that the person took out, and with those that they added.
    Lines with the same key are one."""
    before, after = set(map(key, shown)), set(map(key, sent))
    kept = {key(line): line for line in stored if key(line) in after or key(line) not in before}
    added = {key(line): line for line in sent if key(line) not in before}
    return [*kept.values(), *(line for each, line in added.items() if each not in kept)]


def _sent(visit: Visit, name: str) -> str:
    return "\n".join(lines(visit.text(name)))


def edited(visit: Visit, stored: Values, lists: Mapping[str, Merge]) -> Values:
    """The fields that the person has changed. A program may leave out any field, and its twin."""
    changes = {}
    for name in stored.keys() & visit.form.keys():
        sent = _sent(visit, name)
        shown = _sent(visit, f"was_{name}") if f"was_{name}" in visit.form else None
        if sent != shown and name in lists:
            sides = stored[name] if shown is None else shown, sent, stored[name]
            changes[name] = "\n".join(lists[name](*map(lines, sides)))
        elif sent != shown:
            changes[name] = sent
    return changes


def check(visit: Visit, stored: Values, titles: Mapping[str, str]) -> None:
    """Refuses the form if one of the titled fields has been set to something else since it was
    shown. Even one that the person seems to have left alone counts: after Back, they may have
    chosen it anew."""
    news = [
        f"{title} has been set to {quoted(lines(stored[name])) or 'nothing'}"
        for name, title in titles.items()
        if f"was_{name}" in visit.form
        and stored[name] not in (_sent(visit, name), _sent(visit, f"was_{name}"))
    ]
    if news:
        raise Refused(
            f"Since this form was shown, {', and '.join(news)}. The form now has what is stored, "
            "with your changes. Check it, and save again."
        )


def quoted(values: Sequence[str]) -> str:
    return ", ".join(f'"{value}"' for value in values)


def as_sent(visit: Visit, stored: Values) -> Values:
    """The fields and their twins, for a page that sends them on unchanged."""
    names = (*stored, *(f"was_{name}" for name in stored))
    return {name: visit.text(name) for name in names if name in visit.form}
