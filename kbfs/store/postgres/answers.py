"""Reads the result of a SQL function as the type that its call names.

A list is the rows of the result, and any other type is its only row. A record's fields are selected
by their names. Some functions answer with JSON instead. There fields are found by name too, and one
that is null takes its default.
"""

import functools
import inspect
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from sys import intern
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from kbfs.model.access import Rules
from kbfs.model.catalog import LinkInfo, Purged, Unpinned
from kbfs.model.change import Outcome
from kbfs.model.journal import JournalEntry
from kbfs.model.nodes import Base, Content, Node, erased
from kbfs.model.pages import Entry
from kbfs.model.proposals import Proposed
from kbfs.model.records import Authored, Conflict, StoredVersion
from kbfs.model.redaction import Split
from kbfs.store import messages as m

Decoder = Callable[[Any], Any]

_IN_JSON = {Base, JournalEntry, Outcome, Purged, Rules, Split, m.Turn}
_IN_JSON |= {m.Ranking, m.Recovered, m.RunLog, m.Started, m.Stretch, m.Summary, m.Surveyed}

# The fields that are not in a column of their own name. A record may be in several columns, and "*"
# says that those are named as its own fields are.
_STATE = ["parent", "name", "kind", "version", "size", "content", "mode", "mtime"]
_COLUMNS: dict[tuple[type, str], str | list[str]] = {
    (Authored, "content"): ["content", "size"],
    (Conflict, "refused"): ["content", "size"],
    (Conflict, "stored"): ["stored_content", "stored_size"],
    (Conflict, "basis"): ["basis_content", "basis_size"],
    (Entry, "modified"): "mtime",
    (LinkInfo, "unpinned"): [f"own_{name}" for name in Unpinned._fields],
    (Proposed, "origin"): ["origin_parent", "origin_name"],
    (Proposed, "target"): ["parent", "name"],
    (Proposed, "content"): ["content", "size"],
    (Proposed, "was"): ["was", "was_size"],
    (StoredVersion, "content"): ["content", "size"],
    (m.Indexed, "candidate"): "*",
    (m.PastNode, "state"): _STATE,
    (m.ProposedIn, "change"): "*",
    (m.StoredRow, "after"): _STATE,
    (m.StoredRow, "before"): [f"was_{name}" for name in _STATE],
    (m.StoredText, "text"): ["hash", "size"],
    (m.TrashRow, "trashed"): "*",
}

_EPOCH = datetime.fromtimestamp(0, UTC)
_NODE_FIELDS = itemgetter(*Node._fields)
# A run may keep a million nodes, and most of them share these values.
_REPEATING = [Node._fields.index(name) for name in ("parent", "kind", "placed_by", "maker")]


def select(answer: Any, function: str) -> str:
    """The statement that calls a function, for an answer of this type."""
    kind = _of_a_row(answer)
    if kind in _IN_JSON or not _is_record(kind):
        return f"select {function}"
    return f"select {_columns(kind, 'answer')} from {function} as answer"


def read(answer: Any, rows: Sequence[Any]) -> Any:
    """Makes an answer of the rows that `select` has asked for."""
    kind = _of_a_row(answer)
    is_whole = kind not in _IN_JSON and _is_record(kind)
    values = rows if is_whole else [row[0] for row in rows]
    if get_origin(answer) is list:
        return [*map(decoder(kind), values)]
    return decoder(answer)(values[0]) if values else None


@functools.cache
def decoder(kind: Any) -> Decoder:
    """The function that makes a value of this type from a row, a column or parsed JSON."""
    origin, args = get_origin(kind), get_args(kind)
    if kind in _SPECIAL:
        return _SPECIAL[kind]
    if NoneType in args:
        inner = decoder(_required(kind))
        return inner if inner is _same else lambda raw: None if _is_null(raw) else inner(raw)
    if origin in (list, tuple):
        item = decoder(args[0])
        return lambda raw: origin(map(item, raw or ()))
    if origin in (dict, Mapping):
        value = decoder(args[1])
        return lambda raw: {key: value(each) for key, each in (raw or {}).items()}
    return _record_decoder(kind) if _is_record(kind) else _same


def _record_decoder(kind: type) -> Decoder:
    decoders = {name: decoder(hint) for name, hint in _fields(kind).items()}
    in_order = [*decoders.values()]
    is_flat = all(each is _same for each in in_order)
    parameters = inspect.signature(kind).parameters.values()
    has_default = {each.name for each in parameters if each.default is not each.empty}

    def decode(raw: Any) -> object:
        if not isinstance(raw, dict):
            return kind(*(raw if is_flat else map(lambda each, v: each(v), in_order, raw)))
        fields = {}
        for name, each in decoders.items():
            key = _COLUMNS.get((kind, name), name)
            value = raw.get(key) if isinstance(key, str) else tuple(raw[one] for one in key)
            if value is not None or name not in has_default:
                fields[name] = each(value)
        return kind(**fields)

    return decode


def _columns(kind: type, row: str) -> str:
    """The select list for a record. One that is a field of another becomes a `row(…)`, which
    asyncpg reads without asking the server about its type."""
    columns = []
    for name, hint in _fields(kind).items():
        where, inner = _COLUMNS.get((kind, name), name), _required(hint)
        if isinstance(where, list):
            columns.append(f"row({', '.join(f'({row}).{each}' for each in where)})")
        elif _is_record(inner) and inner not in _IN_JSON:
            columns.append(f"row({_columns(inner, row if where == '*' else f'({row}).{where}')})")
        else:
            columns.append(f"({row}).{where}")
    return ", ".join(columns)


def _node(raw: Iterable[Any]) -> Node:
    values = list(_NODE_FIELDS(raw) if isinstance(raw, dict) else raw)
    for index in _REPEATING:
        values[index] = values[index] and intern(values[index])
    found = Node._make(values)
    return found if found.kind else erased(found.id)


def _time(raw: datetime | str | int) -> datetime:
    if isinstance(raw, int):  # nanoseconds
        return _EPOCH + timedelta(microseconds=raw // 1000)
    return datetime.fromisoformat(raw) if isinstance(raw, str) else raw


_SPECIAL: dict[object, Decoder] = {
    None: lambda raw: None,
    datetime: _time,
    Node: _node,
    dict[str, Node]: lambda raw: {each["id"]: _node(each) for each in raw or ()},
    # The history has a size for a folder, and a hash may outlive its content.
    Content | None: lambda raw: None if None in (pair := tuple(raw)) else Content(*pair),
}


def _same(raw: object) -> object:
    return raw


def _is_null(raw: object) -> bool:
    return raw is None or (isinstance(raw, tuple) and all(each is None for each in raw))


def _is_record(kind: Any) -> bool:
    return hasattr(kind, "_fields") or hasattr(kind, "__dataclass_fields__")


@functools.cache
def _fields(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _required(kind: Any) -> Any:
    """`X`, for the type `X | None`."""
    return get_args(kind)[0] if get_origin(kind) in (UnionType, typing.Union) else kind


def _of_a_row(answer: Any) -> Any:
    return get_args(answer)[0] if get_origin(answer) is list else _required(answer)
