"""Finds what breaks a base's rules, in every place of the store's inventory.

The inventory says whether a base has something. The history, the conflicts and the proposals then
say in which documents. Whoever may not read the inventory gets only those three.
"""

import contextlib
from collections.abc import AsyncIterator, Sequence

from kbfs import checks
from kbfs.admin.bases import checked_terms
from kbfs.admin.judging import Judge, texts_in
from kbfs.extraction.extractor import Extractor
from kbfs.history import rows
from kbfs.history.effects import NodeRow
from kbfs.model.access import Rules
from kbfs.model.errors import Denied, Invalid, Remedy
from kbfs.model.redaction import Finding
from kbfs.store import guard
from kbfs.store.calls import Database
from kbfs.store.messages import StoredValue
from kbfs.store.reader import Reader
from kbfs.store.source import batches

_PAGE = 2000
_IN_DOCUMENTS = ("document", "history", "trash", "conflict", "proposal")
_OF_A_RUN = ("label", "journal", "conversation", "run")
UNSEEN = "a run's label or memory that this token may not read, as the run has other bases too"


async def scan(
    database: Database, name: str, *, deny: Sequence[str] = (), block_secrets: bool = False
) -> list[Finding]:
    """What a base has stored already that its rules, or else these, would refuse."""
    given = Rules(tuple(checked_terms(deny, "deny")), bool(block_secrets))
    reader = await Reader.open(database, checks.text(name, "name"))
    if (rules := given if any(given) else reader.rules) is None:
        raise Invalid(f"{name} has no rules to look for.").advising(Remedy.GIVE_RULES)
    values = None
    with contextlib.suppress(Denied):
        values = await database.inventory(reader.base.id)
    with Extractor.open() as worker:
        return await findings(reader, Judge(reader, rules, worker), values)


async def findings(
    reader: Reader, judge: Judge, values: Sequence[StoredValue] | None
) -> list[Finding]:
    """Each place where a base breaks the judge's rules. `values` is its inventory."""
    hits = [
        (each, breaches)
        async for each in judge.fetched(values or ())
        if (breaches := await judge.in_value(each))
    ]
    told = set[str | None]()  # the names and contents that a finding has placed
    found = []
    if values is None or any(each.note in _IN_DOCUMENTS for each, _ in hits):
        found = await _in_history(reader, judge, told) + await _in_decisions(reader, judge, told)
    for each, breaches in hits:
        # The index only repeats what something else has, unless that has gone.
        if not (found if each.kind == "word" else _is_told(each, judge.rules, told)):
            found += [_finding(each, *breach) for breach in breaches]
    if any(each.value is None for each in values or ()):
        found.append(Finding("", "unseen", None, None, None, UNSEEN))
    return sorted(
        dict.fromkeys(found),
        key=lambda f: (f.where != "document", not f.path, f.path, f.version or 0, f.line or 0),
    )


def _is_told(stored: StoredValue, rules: Rules, told: set[str | None]) -> bool:
    if stored.kind in ("name", "path"):
        return all(name in told for name in texts_in(stored) if guard.against_name(rules, name))
    return stored.content is not None and stored.value in told


def _finding(stored: StoredValue, rule: str, line: int | None) -> Finding:
    path = (stored.value or "") if stored.kind == "path" and stored.note in _IN_DOCUMENTS else ""
    found = Finding(path, stored.note, None, None, line, rule)
    if stored.note in ("reason", "proposal") and stored.subject:
        return found._replace(proposal=int(stored.subject))
    return found._replace(run=stored.subject) if stored.note in _OF_A_RUN else found


async def _in_history(reader: Reader, judge: Judge, told: set[str | None]) -> list[Finding]:
    hits: dict[tuple[str, int | str, int | None, str], NodeRow] = {}
    last_paths: dict[str, str] = {}
    async for row in _rows(reader, judge):
        node = row.after
        if rule := guard.against_name(judge.rules, node.name):
            hits[node.id, node.name, None, rule] = row
            told.add(node.name)
        for rule, line in await judge.breaches(node.content) if node.hash else ():
            hits[node.id, node.version, line, rule] = row
            told.add(node.hash)
        if node.id in last_paths or node.name in told or (node.hash and node.hash in told):
            last_paths[node.id] = row.path
    tree = await reader.tree(reader.base.root.id) if hits else {}
    live = {node.id: (path, node) for path, node in tree.items()}
    found = []
    for (node_id, which, at, rule), row in hits.items():
        path, now = live.get(node_id, (last_paths[node_id], None))
        where = "trash"
        if now:
            where = "document" if which in (now.name, now.version) else "history"
        path = row.path if at is None and where != "document" else path
        found.append(Finding(path, where, row.after.version if at else None, None, at, rule))
    return found


async def _in_decisions(reader: Reader, judge: Judge, told: set[str | None]) -> list[Finding]:
    database, rules, found = reader.database, judge.rules, []
    for conflict in await database.conflicts(base=reader.base.name, closed_too=True):
        for part in f"{conflict.path}/{conflict.target or ''}".split("/"):
            if rule := guard.against_name(rules, part):
                found.append(Finding(conflict.path, "conflict", None, conflict.id, None, rule))
                told.add(part)
        for rule, line in await judge.breaches(conflict.refused) if conflict.refused else ():
            found.append(Finding(conflict.path, "conflict", None, conflict.id, line, rule))
            told.add(conflict.refused and conflict.refused.hash)
    for number, change, *_ in await database.proposed(reader.base.id):
        path = change.target_path or change.path
        rule = guard.against_name(rules, change.target.name) if change.target else None
        lines = await judge.breaches(change.content) if change.content else []
        for why, at in [(rule, None), *lines] if rule else lines:
            found.append(Finding(path, "proposal", None, None, at, why, number or None))
        told |= {change.target and change.target.name, change.content and change.content.hash}
    return found


async def _rows(reader: Reader, judge: Judge) -> AsyncIterator[NodeRow]:
    """All the history, with its small documents fetched many at a time."""
    after = 0, rows.LAST_ID
    while page := await rows.read(reader, after=after, limit=_PAGE):
        after = page[-1].revision, page[-1].after.id
        for batch in batches((e for e in page if e.action != "erase"), lambda e: e.after.size):
            await judge.fetch(row.after.content for row in batch if row.after.hash)
            for row in batch:
                yield row
