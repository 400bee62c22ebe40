"""The JSON that the store's functions take and give."""

import json
from typing import Any, NamedTuple

from kbfs.core.change import Blobs, Change, Outcome, Step
from kbfs.core.journal import Entry
from kbfs.core.nodes import Base, Node, Place, erased


def dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def node(raw: list[Any] | str) -> Node:
    return erased(raw) if isinstance(raw, str) else Node(*raw)


def base(raw: dict[str, Any]) -> Base:
    return Base(**raw)._replace(root=node(raw["root"]))


def outcome(raw: dict[str, Any]) -> Outcome:
    nodes = {each.id: each for each in map(node, raw["nodes"] or ())}
    return Outcome(raw["revision"] or 0, nodes, raw["conflicts"] or [], raw["documents"] or 0)


def entry(raw: dict[str, Any]) -> Entry:
    origin, target = (Place(*raw.pop(key)) if key in raw else None for key in ("origin", "target"))
    return Entry(origin=origin, target=target, **raw)


def blobs(value: Blobs) -> dict[str, Any]:
    return {"chunks": [len(chunk) for chunk in value.chunks], "lists": value.lists}


def change(value: Change, sequence: int, after: int) -> str:
    journal = {
        "put": [_fields(each) for each in value.journal.values() if each],
        "drop": [node_id for node_id, each in value.journal.items() if not each],
    }
    parts = {
        "steps": [_step(step) for step in value.steps],
        "blobs": (value.blobs.chunks or value.blobs.lists) and blobs(value.blobs),
        "conflicts": [_fields(refusal) for refusal in value.refusals],
        "amendments": [_fields(amendment) for amendment in value.amendments],
        "journal": journal if value.journal else None,
        "empty": value.empty,
        "reconciled": value.reconciled,
        "held": value.held,
        "hold": value.decides,
        "quiet": value.quiet,
    }
    return dumps({"sequence": sequence, "after": after} | {k: v for k, v in parts.items() if v})


def _fields(record: NamedTuple) -> dict[str, Any]:
    return {k: v for k, v in zip(record._fields, record, strict=True) if v is not None}


def _step(step: Step) -> dict[str, Any]:
    fields = _fields(step)
    if step.origin:
        fields["origin_parent"], fields["origin_name"] = fields.pop("origin")
    if step.target:
        fields["parent"], fields["name"] = fields.pop("target")
    return fields
