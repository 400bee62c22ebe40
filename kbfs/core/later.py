"""Lets a released NamedTuple gain fields, and still unpack to the same length."""

import inspect
from typing import Any, Self


class LaterFields:
    """A first base class. The annotated attributes of its subclass are the new fields, and their
    values are the defaults."""

    def having(self, **later: object) -> Self:
        vars(self).update(later)
        return self

    def as_json(self) -> dict[str, Any]:
        names = (*self._fields, *inspect.get_annotations(type(self)))  # type: ignore[attr-defined]
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.as_json().items())
        return f"{type(self).__name__}({fields})"
