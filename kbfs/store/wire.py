"""The one translation between records and what the store's functions take and give.

Every field is found by its name. Rows are selected by the names of their record's fields, and a
JSON object's other keys are passed over. So a later store may add a field to any answer.
"""

import functools
import inspect
import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from sys import intern
from typing import Any, NamedTuple, TypeVar

from asyncpg import Record

from kbfs.core.change import Blobs, Changeset, Outcome, Proposing
from kbfs.core.content import Content
from kbfs.core.journal import JournalEntry
from kbfs.core.nodes import Base, Node, Place, erased
from kbfs.core.proposals import Proposed
from kbfs.core.rules import Rules
from kbfs.core.steps import Create, Delete, Erase, Restore, Step, Update

T = TypeVar("T")
Named = Mapping[str, Any] | Record

_ACTIONS = {
    Create: "create",
    Update: "change",
    Restore: "restore",
    Delete: "delete",
    Erase: "erase",
}
_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False)
_NODE_FIELDS = itemgetter(*Node._fields)
# A run may keep a million nodes, and most share these values.
_REPEATING = [Node._fields.index(name) for name in ("parent", "kind", "placed_by", "maker")]


def dumps(value: object) -> str:
    return _ENCODER.encode(value)


def loads(text: str | None) -> Any:
    """A column of JSON, which may be null."""
    return text and json.loads(text)


@functools.cache
def _names(kind: Callable[..., object]) -> tuple[str, ...]:
    return tuple(inspect.signature(kind).parameters)


def columns(kind: Callable[..., object], of: str = "") -> str:
    """The list to select for a record. `of` is the column that holds it, if one does."""
    return ", ".join(f"({of}).{name}" if of else name for name in _names(kind))


def record(kind: Callable[..., T], raw: Named, **given: object) -> T:
    """Makes a record of the fields that it has. Those `given` replace the store's."""
    return kind(**{name: raw[name] for name in _names(kind) if name in raw} | given)


def node(selected: Iterable[Any]) -> Node:
    """Makes a node of its `columns`."""
    values = list(selected)
    for index in _REPEATING:
        values[index] = values[index] and intern(values[index])
    found = Node._make(values)
    return found if found.kind else erased(found.id)


def nodes(objects: Iterable[Named] | None) -> dict[str, Node]:
    return {each["id"]: node(_NODE_FIELDS(each)) for each in objects or ()}


def base(raw: dict[str, Any]) -> Base:
    return record(Base, raw, root=node(_NODE_FIELDS(raw["root"])), rules=rules(raw["rules"]))


def rules(raw: dict[str, Any] | None) -> Rules | None:
    return Rules(tuple(raw["deny"]), raw["block_secrets"]) if raw else None


def outcome(raw: dict[str, Any]) -> Outcome:
    return Outcome(
        raw["revision"] or 0,
        nodes(raw["nodes"]),
        raw["conflicts"] or [],
        raw["documents"] or 0,
        {node_id: Content(**each) for node_id, each in (raw["contents"] or {}).items()},
        raw["proposal"],
    )


def entry(raw: dict[str, Any]) -> JournalEntry:
    places = {key: Place(*raw[key]) if key in raw else None for key in ("origin", "target")}
    return record(JournalEntry, raw, **places)


def blobs(value: Blobs) -> dict[str, Any]:
    sizes = [len(chunk) for chunk in value.chunks]
    spans = list(zip(itertools.accumulate(sizes, initial=0), sizes, strict=False))
    return {"chunks": spans} | ({"lists": value.lists} if value.lists else {})


def change(value: Changeset, sequence: int, after: int) -> str:
    # The store drops the whole journal of a run that is reconciled with nothing held.
    entries = {} if value.reconciled and not value.held else value.journal
    parts = {
        "steps": [_step(step) for step in value.steps],
        "blobs": (value.blobs.chunks or value.blobs.lists) and blobs(value.blobs),
        "conflicts": [fields(refusal) for refusal in value.refusals],
        "amendments": [fields(amendment) for amendment in value.amendments],
        "journal": entries and _put_and_drop(entries, _entry),
        "empty": value.empty,
        "reconciled": value.reconciled,
        "held": value.held,
        "hold": value.decides,
        "resolves": value.resolves,
        "tracked": value.tracked and _put_and_drop(value.tracked, fields),
        "withdraws": sorted(value.withdraws),
        "proposed": value.proposing and _proposing(value.proposing),
        "seals": value.proposing and value.proposing.seals,
        "decision": value.decision and fields(value.decision),
        "quiet": value.quiet,
    }
    return dumps({"sequence": sequence, "after": after} | {k: v for k, v in parts.items() if v})


def fields(record: NamedTuple) -> dict[str, Any]:
    return {k: v for k, v in zip(record._fields, record, strict=True) if v is not None}


def _entry(entry: JournalEntry) -> dict[str, Any]:
    defaults = entry._field_defaults
    return {k: v for k, v in zip(entry._fields, entry, strict=True) if v != defaults.get(k)}


def _put_and_drop(
    by_node: Mapping[str, T | None], encode: Callable[[T], dict[str, Any]]
) -> dict[str, Any]:
    put = [encode(each) for each in by_node.values() if each]
    drop = [node_id for node_id, each in by_node.items() if not each]
    return {key: each for key, each in (("put", put), ("drop", drop)) if each}


def _proposing(value: Proposing) -> dict[str, Any]:
    def encode(change: Proposed) -> dict[str, Any]:
        raw = _with_places(fields(change))
        raw |= {key: raw[key].hash for key in ("content", "was") if key in raw}
        return raw | {"saved": change.node in value.saved, "tail": value.tails.get(change.node)}

    return _put_and_drop(value.changes, encode)


def _step(step: Step) -> dict[str, Any]:
    raw = _with_places(fields(step.update if isinstance(step, Restore) else step))
    raw["action"] = _ACTIONS[type(step)]
    return raw


def _with_places(raw: dict[str, Any]) -> dict[str, Any]:
    if "origin" in raw:
        raw["origin_parent"], raw["origin_name"] = raw.pop("origin")
    if "target" in raw:
        raw["parent"], raw["name"] = raw.pop("target")
    return raw
