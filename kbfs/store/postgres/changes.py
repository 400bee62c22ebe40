"""Writes a change as the JSON that the store's `commit` and `stage` take."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from kbfs.model.change import Blobs, Create, Delete, Erase, Proposing, Restore, Step, Update
from kbfs.model.journal import JournalEntry
from kbfs.model.proposals import Proposed
from kbfs.store.messages import Commit

T = TypeVar("T")

_ACTIONS = {
    Create: "create",
    Update: "change",
    Restore: "restore",
    Delete: "delete",
    Erase: "erase",
}


def blobs(value: Blobs) -> dict[str, Any]:
    sizes = [len(chunk) for chunk in value.chunks]
    spans = list(zip(itertools.accumulate(sizes, initial=0), sizes, strict=False))
    return {"chunks": spans} | ({"lists": value.lists} if value.lists else {})


def encode(commit: Commit) -> dict[str, Any]:
    value = commit.change
    # The store drops the whole journal of a run that is reconciled with nothing held.
    entries = {} if value.reconciled and not value.held else value.journal
    parts = {
        "steps": [_step(step) for step in value.steps],
        "blobs": (value.blobs.chunks or value.blobs.lists) and blobs(value.blobs),
        "conflicts": [_fields(refusal) for refusal in value.refusals],
        "amendments": [_fields(amendment) for amendment in value.amendments],
        "journal": entries and _put_and_drop(entries, _entry),
        "empty": value.empty,
        "reconciled": value.reconciled,
        "held": value.held,
        "hold": value.decides,
        "resolves": value.resolves and _fields(value.resolves),
        "tracked": _put_and_drop(value.tracked, _fields)
        | ({"export": value.synced_export} if value.synced_export else {}),
        "withdraws": sorted(value.withdraws),
        "proposed": value.proposing and _proposing(value.proposing),
        "seals": value.proposing and value.proposing.seals,
        "decision": value.decision and _fields(value.decision),
        "undo": value.undo and _fields(value.undo),
        "quiet": value.quiet,
    }
    given: dict[str, Any] = {key: part for key, part in parts.items() if part}
    if value.proposing and value.proposing.joins is not None:
        given["joins"] = value.proposing.joins
    if value.proposing and value.proposing.since is not None:
        given["since"] = value.proposing.since
    return {"sequence": commit.sequence, "after": commit.after} | given


def _fields(record: NamedTuple) -> dict[str, Any]:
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
    def one(change: Proposed) -> dict[str, Any]:
        raw = _with_places(_fields(change))
        raw |= {key: raw[key].hash for key in ("content", "was") if key in raw}
        return raw | {"saved": change.node in value.saved, "tail": value.tails.get(change.node)}

    return _put_and_drop(value.changes, one)


def _step(step: Step) -> dict[str, Any]:
    raw = _with_places(_fields(step.update if isinstance(step, Restore) else step))
    raw["action"] = _ACTIONS[type(step)]
    return raw


def _with_places(raw: dict[str, Any]) -> dict[str, Any]:
    if "origin" in raw:
        raw["origin_parent"], raw["origin_name"] = raw.pop("origin")
    if "target" in raw:
        raw["parent"], raw["name"] = raw.pop("target")
    return raw
