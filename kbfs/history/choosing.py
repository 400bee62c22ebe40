"""Finds the changes of a run that a person means by some paths."""

from collections.abc import Collection, Mapping, Sequence

from kbfs.history.effects import Effect
from kbfs.model.errors import Invalid, Remedy, Unknown
from kbfs.model.names import is_within, names_in
from kbfs.model.records import RunInfo
from kbfs.store.reader import Reader

Names = Mapping[str, Mapping[str, Collection[str]]]  # by base and by node, the paths that mean it


async def names_of(reader: Reader, run: RunInfo, effects: Sequence[Effect]) -> dict[str, set[str]]:
    """The paths that each node had before the run, around its changes, and has now. They differ
    also where only a folder above it has moved."""
    found = {e.last.after.id: {e.first.old_path, e.last.path} for e in effects}
    start, now = run.bases[reader.base.name], (await reader.survey(found)).nodes
    states = [(e.first.before, start) for e in effects if e.first.before]
    states += [(node, reader.base.revision) for node in map(now.get, found) if node and node.live]
    asked = [*{(node.parent, revision) for node, revision in states}]
    prefixes = dict(zip(asked, await reader.database.paths(reader.base.id, asked), strict=True))
    for node, revision in states:
        found[node.id].add(prefixes[node.parent, revision] + node.name)
    return found


def chosen(run: str, names: Names, only: Sequence[str], ids: Sequence[str]) -> dict[str, set[str]]:
    """By base, the nodes with these ids, and those at or below these paths. A path is BASE/PATH, or
    else one within the only base in which the run changed something there."""

    def below(base: str, top: str) -> set[str]:
        nodes = names.get(base, {})
        return {node for node in nodes if any(is_within(path, top) for path in nodes[node])}

    found = {base: nodes.keys() & ids for base, nodes in names.items()}
    for node in sorted({*ids}.difference(*found.values())):
        raise Unknown(f"Run {run} changed nothing with the id {node}.").advising(Remedy.SHOW_RUN)
    for given in only:
        if not (parts := names_in(given)):
            raise Invalid("A path to take back is empty; name a document or a folder.")
        matches = {parts[0]: below(parts[0], "/".join(parts[1:]))}
        if not matches[parts[0]]:
            matches = {base: nodes for base in names if (nodes := below(base, "/".join(parts)))}
        if not matches:
            raise Unknown(
                f'Run {run} changed nothing at "{given}", so nothing was taken back. If it only '
                "moved a folder above that, name the folder."
            ).advising(Remedy.SHOW_RUN)
        if len(matches) > 1:
            raise Invalid(
                f'Run {run} changed "{given}" in {" and ".join(matches)}; write it as BASE/PATH.'
            )
        for base, nodes in matches.items():
            found[base] |= nodes
    return found
