"""How what a conversation remembers becomes rows of the store."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple, get_args, get_origin

from msgspec import msgpack

from kbfs.model.memory import Part


class Row(NamedTuple):
    """One item of one attribute."""

    key: bytes
    part: str  # the part's name, and the attribute's
    value: bytes | None  # None if the item has gone


def row(part: str, key: object, value: object, *, is_gone: bool = False) -> Row:
    digest = sha256(msgpack.encode((part, key))).digest()[:16]
    return Row(digest, part, None if is_gone else msgpack.encode((key, value)))


class Memory:
    """The remembered attributes of some parts, and how they stood when they were last saved."""

    def __init__(self, parts: Mapping[str, Part], stored: Iterable[tuple[str, bytes]]) -> None:
        """Gives the parts, which are new, the values that are stored for them."""
        self._attributes = {
            f"{name}.{attribute}": (part, attribute, kind)
            for name, part in parts.items()
            for attribute, kind in part.REMEMBERED.items()
        }
        found = defaultdict[str, list[bytes]](list)
        for name, value in stored:
            found[name].append(value)
        for name in found.keys() & self._attributes.keys():
            _set(*self._attributes[name], found[name])
        self._saved = {name: _items(*each) for name, each in self._attributes.items()}

    def changes(self) -> list[Row]:
        """The rows that have changed since this was last asked."""
        rows = []
        for name, each in self._attributes.items():
            old, new = self._saved[name], _items(*each)
            if old != new:
                changed = (key for key in new if key not in old or old[key] != new[key])
                rows += [row(name, key, new[key]) for key in changed]
                rows += [row(name, key, None, is_gone=True) for key in old.keys() - new.keys()]
                self._saved[name] = new
        return rows


def _items(part: Part, attribute: str, kind: Any) -> dict[Any, Any]:
    value = getattr(part, attribute)
    if isinstance(value, dict):
        return dict(value)
    return dict.fromkeys(value) if isinstance(value, set) else {None: msgpack.encode(value)}


def _set(part: Part, attribute: str, kind: Any, rows: list[bytes]) -> None:
    items = dict(map(_decoder(kind).decode, rows))
    if get_origin(kind) in (dict, set):
        setattr(part, attribute, type(getattr(part, attribute))(items))
    else:
        setattr(part, attribute, msgpack.decode(items[None], type=kind))


@functools.cache
def _decoder(kind: Any) -> msgpack.Decoder[Any]:
    key: Any = None
    value: Any = bytes
    if get_origin(kind) in (dict, set):
        key, value = (*get_args(kind), None)[:2]
    return msgpack.Decoder(tuple[key, value])
