"""A form that shows stored values, and changes only those that the person has changed.

Each field comes with a hidden `was_` twin. So a form that is sent late, or again after Back, does
not undo what someone else has set meanwhile.
"""

from kbfs import Refused
from kbfs.web.visit import Visit

Values = dict[str, str]


def lines(value: str) -> list[str]:
    return [line for line in map(str.strip, value.splitlines()) if line]


def _sent(visit: Visit, name: str) -> str:
    return "\n".join(lines(visit.text(name)))


def edited(visit: Visit, stored: Values) -> Values:
    """The fields that the person has changed. A program may leave out any field, and its twin."""
    return {
        name: _sent(visit, name)
        for name in stored
        if name in visit.form
        and (f"was_{name}" not in visit.form or _sent(visit, name) != _sent(visit, f"was_{name}"))
    }


def checked(visit: Visit, stored: Values) -> Values:
    """The same, unless someone else has changed one of those too."""
    changes = edited(visit, stored)
    for name, value in changes.items():
        if f"was_{name}" in visit.form and stored[name] not in (value, _sent(visit, f"was_{name}")):
            now = ", ".join(lines(stored[name])) or "nothing"
            raise Refused(
                f"Since this form was shown, someone has set one of the fields that you changed to "
                f'"{now}". Save again to replace that.'
            )
    return changes
