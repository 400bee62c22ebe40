"""The JSON that the store's functions take and give."""

import itertools
import json
import sys
from typing import Any, NamedTuple

from kbfs.core.change import Blobs, Change, Outcome, Step
from kbfs.core.journal import Entry
from kbfs.core.nodes import Base, Node, Place, erased
from kbfs.core.rules import Rules

# A run may keep a million nodes, and most share these.
_REPEATING = [Node._fields.index(name) for name in ("parent", "kind", "placed_by", "maker")]
_ONLY_MOVES = Step("", "change")[6:]
_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False)


def dumps(value: object) -> str:
    return _ENCODER.encode(value)


def node(raw: list[Any] | str) -> Node:
    if isinstance(raw, str):
        return erased(raw)
    for index in _REPEATING:
        raw[index] = raw[index] and sys.intern(raw[index])
    return Node._make(raw)


def base(raw: dict[str, Any]) -> Base:
    return Base(**raw)._replace(root=node(raw["root"]), rules=rules(raw["rules"]))


def rules(raw: list[Any] | None) -> Rules | None:
    return Rules(tuple(raw[0]), raw[1]) if raw else None


def outcome(raw: dict[str, Any]) -> Outcome:
    nodes = {each.id: each for each in map(node, raw["nodes"] or ())}
    return Outcome(raw["revision"] or 0, nodes, raw["conflicts"] or [], raw["documents"] or 0)


def entry(raw: dict[str, Any]) -> Entry:
    origin, target = (Place(*raw.pop(key)) if key in raw else None for key in ("origin", "target"))
    return Entry(origin=origin, target=target, **raw)


def blobs(value: Blobs) -> dict[str, Any]:
    sizes = [len(chunk) for chunk in value.chunks]
    spans = list(zip(itertools.accumulate(sizes, initial=0), sizes, strict=False))
    return {"chunks": spans} | ({"lists": value.lists} if value.lists else {})


def change(value: Change, sequence: int, after: int) -> str:
    # The store drops the whole journal of a run that is reconciled with nothing held.
    entries = {} if value.reconciled and not value.held else value.journal
    journal = {
        "put": [_entry(each) for each in entries.values() if each],
        "drop": [node_id for node_id, each in entries.items() if not each],
    }
    parts = {
        "steps": [_step(step) for step in value.steps],
        "blobs": (value.blobs.chunks or value.blobs.lists) and blobs(value.blobs),
        "conflicts": [_fields(refusal) for refusal in value.refusals],
        "amendments": [_fields(amendment) for amendment in value.amendments],
        "journal": journal if entries else None,
        "empty": value.empty,
        "reconciled": value.reconciled,
        "held": value.held,
        "hold": value.decides,
        "resolves": value.resolves,
        "quiet": value.quiet,
    }
    return dumps({"sequence": sequence, "after": after} | {k: v for k, v in parts.items() if v})


def _fields(record: NamedTuple) -> dict[str, Any]:
    return {k: v for k, v in zip(record._fields, record, strict=True) if v is not None}


def _entry(entry: Entry) -> dict[str, Any]:
    if entry.origin and not entry.target:  # the common case, by the hundred thousand
        node, kind, origin, _, basis, path = entry[:6]
        return {"node": node, "kind": kind, "origin": origin, "basis": basis, "path": path}
    return _fields(entry)


def _step(step: Step) -> dict[str, Any]:
    node, action, version, origin, own, target = step[:6]
    fields: dict[str, Any] = {"node": node, "action": action}
    if version is not None:
        fields["version"] = version
    if origin:
        fields["origin_parent"], fields["origin_name"] = origin
    if own is not None:
        fields["own"] = own
    if target:
        fields["parent"], fields["name"] = target
    if step[6:] != _ONLY_MOVES:
        fields |= {k: v for k, v in zip(Step._fields[6:], step[6:], strict=True) if v is not None}
    return fields
