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
    """The same, unless a field has been set to something else since the form was shown. Even one
    that the person seems to have left alone counts: after Back, they may have chosen it anew."""
    for name, value in stored.items():
        sent = _sent(visit, name), _sent(visit, f"was_{name}")
        if f"was_{name}" in visit.form and value not in sent:
            raise Refused(
                f'A field has been set to "{", ".join(lines(value))}" since this form was shown. '
                "The form now has what is stored, with your changes. Check it, and save again."
            )
    return edited(visit, stored)
