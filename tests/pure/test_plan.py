"""The planner alone, on random trees, journals and outside changes."""

from collections import Counter

from hypothesis import given, strategies as st

from kbfs.model.change import Create, Delete
from kbfs.model.journal import JournalEntry
from kbfs.model.nodes import Node, Place, lineage
from kbfs.planners.plan import Survey, plan
from kbfs.planners.safety import Safety

RUN, START = "run", 1
OPERATIONS = st.lists(
    st.tuples(
        st.sampled_from(["create", "mkdir", "edit", "move", "move", "move", "delete", "delete"]),
        st.integers(0, 20),
        st.integers(0, 20),
        st.sampled_from("abc"),
    ),
    max_size=14,
)


def live(nodes):
    return [node for node in nodes.values() if node.live]


def perform(nodes, operations, who, revision):
    """The operations that a local folder would allow, on a copy of `nodes`."""
    nodes = dict(nodes)
    for n, (action, which, where, name) in enumerate(operations):
        folders = [node for node in live(nodes) if node.is_folder]
        node, folder = live(nodes)[which % len(live(nodes))], folders[where % len(folders)]
        taken = next((x for x in live(nodes) if x.place == (folder.id, name)), None)
        moved = {"placed": revision, "placed_by": who}
        if action in ("create", "mkdir") and not taken:
            kind = "folder" if action == "mkdir" else "document"
            new = Node(f"{who}{n}", folder.id, name, kind, int(kind != "folder"), written=revision)
            nodes[new.id] = new
        elif action == "edit" and not node.is_folder:
            nodes[node.id] = node._replace(version=node.version + 1, written=revision)
        elif action == "move" and node not in lineage(folder, nodes.get) and taken != node:
            if taken and (taken.is_folder or node.is_folder):
                continue
            if taken:
                nodes[taken.id] = taken._replace(live=False, **moved)
            nodes[node.id] = node._replace(parent=folder.id, name=name, **moved)
        elif action == "delete" and node.parent:
            for each in [x for x in live(nodes) if node in lineage(x, nodes.get)]:
                nodes[each.id] = each._replace(live=False, **moved)
    return nodes


@st.composite
def situations(draw, outside=True):
    root = {"root": Node("root", None, "", "folder")}
    making = [(("mkdir", "create")[w % 2], w, *rest) for _, w, *rest in draw(OPERATIONS)]
    start = perform(root, making, "first", START)
    mine = [each for each in draw(OPERATIONS) if each[0] not in ("create", "edit")]
    view = perform(start, mine, RUN, 2)
    entries = []
    for node in view.values():
        origin = start[node.id].place if node.id in start else None
        target = node.place if node.live else None
        if origin != target:
            entries.append(JournalEntry(node.id, node.kind, origin, target, START, node.id))
    stored = perform(start, draw(OPERATIONS) if outside else [], "other", 2)
    return stored, draw(st.permutations(entries)), view


def survey(nodes, entries):
    deleting = {entry.node for entry in entries if entry.target is None}
    documents = [node for node in live(nodes) if not node.is_folder]
    survivors = [
        node
        for node in documents
        if node.id not in deleting
        and (node.placed_by == RUN or max(node.written, node.placed) <= START)
    ]
    children = Counter(node.parent for node in live(nodes))
    return Survey(nodes, children, Safety(bool(survivors), len(documents)))


def applied(nodes, steps):
    nodes = dict(nodes)
    for step in steps:
        if isinstance(step, Create):
            assert step.node not in nodes
            nodes[step.node] = Node(step.node, *step.target, step.kind)
            continue
        node = nodes[step.node]
        assert node.live and node.place == step.origin and step.version in (None, node.version)
        place = node.place if isinstance(step, Delete) else step.target
        nodes[node.id] = node._replace(
            parent=place.parent,
            name=place.name,
            live=not isinstance(step, Delete),
            placed=3,
            placed_by=RUN,
        )
    return nodes


def shape(nodes):
    return {node.id: node.place for node in live(nodes)}


@given(situations(), st.booleans())
def test_a_plan_leaves_a_valid_tree_and_a_second_one_changes_nothing(situation, guarded):
    stored, entries, _ = situation
    after = applied(stored, plan(entries, survey(stored, entries), RUN, guarded=guarded).steps)
    assert len(set(shape(after).values())) == len(live(after))
    for node in live(after):
        above = list(lineage(node, after.get))
        assert above[-1].id == "root"
        assert all(each.live and each.is_folder for each in above[1:])
    assert plan(entries, survey(after, entries), RUN, guarded=guarded).steps == []


@given(situations())
def test_a_plan_deletes_only_what_the_run_unlinked_and_nobody_touched(situation):
    stored, entries, view = situation
    after = applied(stored, plan(entries, survey(stored, entries), RUN).steps)
    gone = [stored[node] for node in shape(stored).keys() - shape(after).keys()]
    assert all(not view[node.id].live for node in gone)
    documents = [node for node in gone if not node.is_folder]
    assert all(max(node.written, node.placed) <= START for node in documents)
    assert not documents or any(not node.is_folder for node in live(after))


@given(situations(outside=False))
def test_with_no_outside_change_the_plan_and_its_hold_give_the_run_s_view(situation):
    stored, entries, view = situation
    first = plan(entries, survey(stored, entries), RUN)
    after = applied(stored, first.steps)
    confirmed = plan(first.held, survey(after, first.held), RUN, guarded=False)
    assert first.refusals == confirmed.refusals == {}
    assert shape(applied(after, confirmed.steps)) == shape(view)


def two_documents(safety):
    nodes = {name: Node(name, "root", name, "document", 1) for name in "ab"}
    nodes["root"] = Node("root", None, "", "folder")
    entries = [
        JournalEntry("a", "document", Place("root", "a"), None, START, "a"),
        JournalEntry("b", "document", Place("root", "b"), Place("root", "c"), START, "b"),
    ]
    return plan(entries, Survey(nodes, safety=safety), RUN)


def test_a_journal_with_a_gap_is_held_whole():
    decided = two_documents(Safety(has_gap=True))
    assert (decided.steps, decided.reason, len(decided.held)) == ([], "interrupted", 2)


def test_a_run_that_lost_its_lease_renames_but_deletes_nothing():
    decided = two_documents(Safety(lost_lease=True))
    assert [step.node for step in decided.steps] == ["b"]
    assert (decided.reason, [entry.node for entry in decided.held]) == ("interrupted", ["a"])
