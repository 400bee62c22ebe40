"""Runs under review, and the decisions about their proposals."""

import os
import signal

import pytest

import kbfs
from kbfs.model.nodes import Content, new_id
from tests.store.psql import Agent
from tests.support import TEXT, tree, wait_for

FILES = {"plan": TEXT, "log": "one\n", "d/a": "a\n", "d/b": "b\n"}
WORK = """sed -i 's/line 2$/two/' plan; echo two >> log; mkdir -p e/f; echo new > e/f/new
          mv d moved; rm moved/b; chmod +x moved/a"""
DONE = {
    "plan": TEXT.replace("line 2\n", "two\n"),
    "log": "one\ntwo\n",
    "e/f/new": "new\n",
    "moved/a": "a\n",
}


@pytest.fixture
def api(store):
    store.seed(FILES)
    with kbfs.connect(store.url, author="olga") as api:
        api.link("ann", "kb", review=True)
        yield api


def propose(store, script):
    mount = store.mount()
    mount.sh(script)
    (proposal,) = mount.unmount().proposals
    return proposal


def fates(api, proposal):
    return {each.path: each.fate for each in api.proposal_details(proposal).changes}


def test_a_run_sees_its_changes_and_nobody_else_does_until_they_are_approved(store, api, mode):
    ids, revision = {path: node.id for path, node in store.ls().items()}, api.base("kb").revision
    mount = store.mount()
    mount.sh(WORK)
    found = mount.sh("kbfs grep -l 'two|new|^[ab]$' kb").split()
    assert sorted(found) == sorted(DONE)
    assert {p: data.decode() for p, data in tree(mount.kb).items() if data} == DONE
    assert "Your changes to kb are proposals" in mount.status()["text"]
    report = mount.unmount()
    assert (report.exit_code, report.written, report.proposals) == (0, 0, [1])
    assert (store.texts(), api.base("kb").revision) == (FILES, revision)

    (listed,) = store.json("proposals")
    assert [listed[key] for key in ("id", "base", "run", "agent", "state")] == [
        *(1, "kb", mount.run, "ann", "open")
    ]
    shown = store.cli("proposals", "show", "1").out
    for part in ("move d/ to moved/", "delete d/b", "-line 2\n+two\n", "+new\n", "new mode 100755"):
        assert part in shown
    again = store.mount(at=mount.root)
    assert {p: data.decode() for p, data in tree(again.kb).items() if data} == FILES
    assert "Proposal 1, with 8 changes to kb, waits for review." in again.status()["text"]
    assert again.unmount().exit_code == 0

    done = api.approve(1)
    assert (store.texts(), api.base("kb").revision) == (DONE, revision + 1)
    assert store.ls()["moved/a"].id == ids["d/a"]
    assert api.versions("kb/plan")[-1].author == "ann (approved by olga)"
    api.undo(done.run)
    assert (store.texts(), store.conflicts()) == (FILES, [])


def test_a_rejection_changes_nothing_and_later_runs_are_told_once(store, api):
    proposal = propose(store, WORK)
    before = store.rows()
    store.cli("proposals", "reject", str(proposal), "--reason", "Ask finance.")
    assert store.rows() == before
    assert "+two\n" in store.cli("proposals", "show", str(proposal)).out
    for command in ("approve", "reject"):
        assert "rejected already" in store.cli("proposals", command, str(proposal), code=1).err
        assert "no proposal 9" in store.cli("proposals", command, "9", code=1).err
    with api.tools("ann") as run:
        assert 'The reason given: "Ask finance."' in run.list("kb")
        assert "Ask finance" not in run.list("kb")


def test_where_the_base_has_moved_on(store, api):
    store.put("gone", "gone\n")
    proposal = propose(
        store,
        """sed -i 's/line 2$/two/' plan; echo two >> log; echo A > d/a; mv d/a d/moved; rm d/b
           echo mine > taken; echo same > same; echo edited > gone; mkdir e; echo new > e/new""",
    )
    shown = api.proposal_details(proposal).fingerprint
    theirs = {"log": "one\nzero\n", "d/a": "x\n", "d/b": "y\n", "taken": "z\n", "same": "same\n"}
    theirs |= {"plan": TEXT.replace("line 19", "nineteen"), "e/theirs": "t\n"}
    for path, text in theirs.items():
        store.put(path, text)
    store.mv("plan", "e/plan")
    store.rm("gone")
    clashes = dict.fromkeys(["d/b", "d/moved", "gone", "taken"], "clash")
    assert fates(api, proposal) == {"e/plan": "merged", "log": "merged", "e/new": "lands"} | clashes
    assert (
        "as it was shown" in store.cli("proposals", "approve", "1", "--expect", shown, code=3).err
    )

    store.cli("proposals", "approve", "1", code=3)
    theirs["e/plan"] = theirs.pop("plan").replace("line 2\n", "two\n")
    assert store.texts() == theirs | {"log": "one\nzero\ntwo\n", "e/new": "new\n"}
    kept = {c.path: (c.kind, c.agent, c.refused and store.refused(c)) for c in store.conflicts()}
    assert kept == {
        "d/a": ("stale-write", "ann", b"A\n"),
        "d/b": ("stale-delete", "ann", None),
        "gone": ("deleted", "ann", b"edited\n"),
        "taken": ("already-exists", "ann", b"mine\n"),
    }


def test_a_clash_spares_what_the_document_was_to_replace(store, api):
    proposal = propose(store, "echo A > d/a; mv d/a d/b")
    store.put("d/a", "x\n")
    api.approve(proposal)
    assert store.texts() == FILES | {"d/a": "x\n"}


def test_choosing_some_of_it(store, api):
    proposal = propose(store, f"{WORK}; echo A > moved/a")
    with pytest.raises(kbfs.Unknown, match='changes nothing at "absent"'):
        api.approve(proposal, only=["log", "absent"])
    with pytest.raises(kbfs.Invalid, match="moved/a needs a move"):
        api.approve(proposal, only=["moved/a"])
    with pytest.raises(kbfs.Invalid, match="No change is chosen"):
        api.approve(proposal, only=[])
    assert store.texts() == FILES
    done = store.json("proposals", "approve", str(proposal), "--only", "e/f/new", "--only", "./log")
    assert (done["applied"], done["left_out"]) == (4, 4)
    assert store.texts() == FILES | {"log": "one\ntwo\n", "e/f/new": "new\n"}
    assert api.proposals() == []


def test_emptying_takes_force(store, api):
    store.put(".hidden", "h")
    mount = store.mount()
    mount.sh("echo kb > ../.kbfs/empty", ok=False)
    mount.sh("rm -rf *")
    report = mount.unmount()
    assert (report.holds, report.proposals) == (0, [1])
    assert "would leave kb empty" in store.cli("proposals", "show", "1").out
    assert "--force" in store.cli("proposals", "approve", "1", code=3).err
    assert len(store.ls()) == 5
    store.cli("proposals", "approve", "1", "--force")
    assert list(store.ls()) == [".hidden"]


def test_a_killed_run_has_proposed_all_that_it_closed(store, api, mode):
    mount = store.mount()
    mount.sh(WORK)
    mount.status()
    wait_for(lambda: store.sql("select count(*) from kbfs.proposed") == [(8,)])
    mount.kill()
    api.gc()
    api.recover()
    (proposal,) = api.proposals()
    assert proposal.interrupted and store.holds() == []
    store.mount(at=mount.root).unmount()
    assert store.conflicts() == []
    api.approve(proposal.id)
    assert store.texts() == DONE


def test_a_run_that_was_taken_for_dead_takes_its_proposal_back(store, api):
    mount = store.mount(env={"KBFS_LEASE": "1"})
    mount.sh("echo first > new")
    os.kill(mount.pid, signal.SIGSTOP)
    wait_for(api.recover)
    os.kill(mount.pid, signal.SIGCONT)
    mount.sh("echo second >> new")
    assert mount.unmount().proposals == [2]
    states = [(each.state, each.interrupted) for each in api.proposals(closed_too=True)]
    assert states == [("resumed", True), ("open", False)]
    api.approve(2)
    assert store.text("new") == "first\nsecond\n"


def test_checkpoints_make_proposals_that_are_decided_in_order(store, api, mode):
    mount = store.mount()
    mount.sh("mkdir e; echo 1 > e/x; echo A > d/a")
    assert store.json("checkpoint", mount.root)["proposals"] == [1]
    assert store.json("checkpoint", mount.root)["proposals"] == []
    mount.sh("echo 2 > e/y; rm d/a")
    assert mount.unmount().proposals == [1, 2]
    with pytest.raises(kbfs.Refused, match="builds on proposal 1"):
        api.approve(2)
    api.approve(1, only=["d/a"])
    assert api.approve(2).conflicts == []
    assert store.texts() == {"plan": TEXT, "log": "one\n", "d/b": "b\n", "e/y": "2\n"}


def test_tools_see_their_own_changes_and_then_the_decision(store, api):
    with api.tools("ann") as run:
        assert "are proposals" in run.prompt
        run.edit("kb/log", "one", "uno")
        run.write("kb/e/new.md", "uno\n")
        assert "approved it" in run.move("kb/d", "kb/e")
        assert sorted(run.grep("uno").split()) == ["kb/e/new.md:1:uno", "kb/log:1:uno"]
        assert run.glob("kb/e/**").split()[::3] == ["kb/e/new.md", "kb/e/d/a", "kb/e/d/b"]
        assert "only proposed" in run.call("history", {"path": "kb/e/new.md", "version": 1}).text
        (proposal,) = run.checkpoint().proposals
        api.approve(proposal, only=["e"])
        store.put("e/new.md", "uno\ndos\n")
        assert "was approved by olga. What did not land: log." in run.list("kb")
        assert "one" in run.read("kb/log")
        run.edit("kb/e/new.md", "dos", "due")
    assert fates(api, *run.report.proposals) == {"e/new.md": "lands"}


def test_a_stale_save_is_refused_as_ever_and_overruling_is_left_to_the_review(store, api):
    mount = store.mount()
    store.put("log", "theirs\n")
    mount.sh("echo mine > log", ok=False)
    mount.sh("cat log; echo mine > log")
    report = mount.unmount()
    assert (report.refused, report.conflicts) == (1, 0)
    assert "-theirs\n+mine\n" in api.proposal_details(*report.proposals).changes[0].diff


def test_review_that_begins_during_a_run_stops_its_writes(store, api):
    mount = store.mount("bob")
    store.cli("link", "bob", "kb", "--review")
    mount.sh("echo x > log", ok=None)
    mount.unmount()
    assert store.texts() == FILES
    assert store.json("link", "bob", "kb", "--no-empty")["review"] is True
    assert store.json("link", "bob", "kb", "--no-review")["review"] is False


def test_postgres_lets_an_agent_land_nothing_and_decide_nothing(store, api):
    api.link("bob", "kb", review=True)
    store.turn("echo classified > log", "bob")
    own, before, log = propose(store, "echo mine > log"), store.rows(), store.ls()["log"]
    for agent in (Agent(store), Agent(store, client=99)):
        for change in (
            {"steps": [{"node": log.id, "action": "delete"}]},
            {"empty": True},
            {"tracked": {"drop": [log.id]}},
            {"journal": {"put": [{"node": log.id, "kind": "document"}]}},
            {"decision": {"proposal": own, "state": "approved", "left_out": []}},
        ):
            agent.commit("kb", False, **change)
    assert agent.sql("select id from kbfs_api.proposals(null, null, null, true)") == str(own)
    for asked in (1, "null"):
        listed = agent.sql(f"select proposal from kbfs_api.proposed({agent.bases['kb']}, {asked})")
        assert "1" not in listed
    assert "cannot decide" in store.cli("proposals", "approve", "2", env=agent.env, code=1).err
    assert "review" in store.cli("put", "kb/new", stdin="x", env=agent.env, code=1).err
    assert store.rows() == before and len(api.proposals()) == 2


def test_a_forged_proposal_is_shown_as_it_would_land(store, api):
    api.link("ann", "kb", write=["d"])
    agent, nodes, one, other = Agent(store, client=99), store.ls(), new_id(), new_id()

    def row(node, **fields):
        return {"node": node, "kind": "document", "basis": 99, "path": "harmless"} | fields

    def deletion(path):
        return row(nodes[path].id, origin_parent=nodes[path].parent, origin_name=nodes[path].name)

    cycle = [
        row(node, kind="folder", parent=parent, name="c", mode=0, mtime=0)
        for node, parent in ((one, other), (other, one))
    ]
    said = agent.commit("kb", False, proposed={"put": [deletion("plan") | {"saved": True}]})
    assert "outside the folders" in said
    lacking = row(new_id(), parent=one, name="n", mode=0, mtime=0, content=Content.of(b"?").hash)
    put = [deletion("plan"), deletion("d/a"), lacking, *cycle]
    agent.commit("kb", True, proposed={"put": put}, seals=True)
    assert fates(api, 1) == {"d/a": "lands", "harmless": "clash"}
    api.approve(1)
    assert sorted(store.ls()) == ["d/b", "log", "plan"]


def test_gc_leaves_what_a_proposal_needs_and_then_takes_it(store, api):
    api.configure_base("kb", retention=0)
    proposal = propose(store, "sed -i 's/line 2$/two/' plan; echo discarded > new; echo new > new")
    store.put("plan", TEXT.replace("line 19", "nineteen"))
    assert api.gc()[0].bytes == len("discarded\n")
    api.approve(proposal, only=["plan"])
    assert store.text("plan") == TEXT.replace("line 19", "nineteen").replace("line 2\n", "two\n")
    api.gc()
    assert api.proposals(closed_too=True) == []
    assert store.sql("select count(*) from kbfs.blobs") == [(len(FILES),)]


def test_the_deny_list_a_scan_and_a_purge_reach_proposals(store, api):
    proposal = propose(store, "echo Acme > new; echo Acme too >> log; echo A > d/a")
    api.configure_base("kb", deny=["acme"])
    found = [(each.where, each.proposal, each.path, each.line) for each in api.scan("kb")]
    assert found == [("proposal", proposal, "log", 2), ("proposal", proposal, "new", 1)]
    with pytest.raises(kbfs.Blocked, match="refuse log: line 2"):
        api.approve(proposal)
    store.mount().sh("echo Acme > other", ok=False)
    assert (api.purge("kb/new").documents, api.purge("kb/log").documents) == (1, 1)
    assert store.sql("select from kbfs.blobs where position('Acme' in data) > 0") == []
    assert api.approve(proposal).applied == 1


@pytest.mark.parametrize(
    ("theirs", "landed"),
    [
        (b"limit = 5", "limit = 5\nação\n".encode()),
        (b"a\r\nb\r\n", "a\r\nb\r\nação\r\n".encode()),
        ("limit = 5\n".encode("utf-16"), "limit = 5\nação\n".encode("utf-16")),
        ("pão\n".encode("cp1252"), "pão\nação\n".encode("cp1252")),
        (b"\0binary", None),
    ],
)
def test_an_approved_append_is_a_line_of_its_own_in_the_stored_encoding(store, api, theirs, landed):
    proposal = propose(store, "echo ação >> log")
    store.put("log", theirs)
    assert bool(api.approve(proposal).conflicts) == (landed is None)
    assert store.bytes("log") == (landed or theirs)


def test_approving_brings_no_deleted_line_back(store, api):
    store.put("log", "a\nb\nc\n")
    proposal = propose(store, "printf 'b\\na\\nc\\n' > log")
    store.put("log", "a\nc\n")
    assert api.approve(proposal).conflicts and store.text("log") == "a\nc\n"


@pytest.mark.parametrize("meanwhile", ["edited", "deleted", "its new name is taken"])
def test_a_rename_survives_the_conflict_of_its_text(store, api, meanwhile):
    node = store.ls()["log"].id
    proposal = propose(store, "mkdir e; mv log e/z; echo mine > e/z")
    store.rm("log") if meanwhile == "deleted" else store.put("log", "theirs\n")
    (conflict,) = api.approve(proposal).conflicts
    assert "rename to e/z" in store.cli("conflicts", "show", str(conflict)).out
    if is_taken := "taken" in meanwhile:
        store.put("e/z", "another\n")
    api.resolve(conflict, "refused")
    path = "log" if is_taken else "e/z"
    assert (store.ls()[path].id, store.text(path)) == (node, "mine\n")
    assert [(c.kind, c.target) for c in store.conflicts()] == [("stale-rename", "e/z")] * is_taken


def test_no_other_agent_sees_the_conflict_of_a_run_under_review(store, api):
    proposal = propose(store, "echo unapproved > log")
    store.put("log", "theirs\n")
    show = ("conflicts", "show", str(*api.approve(proposal).conflicts), "--refused")
    api.link("ann", "kb", review=False)
    ann, bob = (("--database-url", api.credential(agent)) for agent in ("ann", "bob"))
    assert store.cli(*show).out == store.cli(*show, *ann).out == "unapproved\n"
    assert not store.cli(*show, *bob, code=1).out and store.json("conflicts", *bob) == []


def test_nor_that_of_an_agent_s_command_whatever_its_link_has_become(store, api):
    api.link("ann", "kb", review=False)
    ann, bob = (("--database-url", api.credential(agent)) for agent in ("ann", "bob"))
    store.put("log", "theirs\n")
    store.cli("put", "kb/log", "--expect", "1", *ann, stdin="unapproved\n", code=3)
    assert len(store.json("conflicts", *ann)) == 1 and store.json("conflicts", *bob) == []


@pytest.mark.parametrize("decision", ["reject", "approve", "approve a part"])
def test_what_was_moved_from_another_base_is_still_there_unless_it_lands(store, api, decision):
    scratch = {"a": "a\n", "b": TEXT, "d/c": "c\n", "junk": "junk\n", "stays": "s\n"}
    store.seed(scratch, "scratch")
    ids = {path: node.id for path, node in store.ls("scratch").items()}
    proposal = propose(
        store,
        """cd ..; mv scratch/a kb/; echo rewritten > kb/a; mv scratch/b kb/z; echo more >> kb/z
           mv scratch/d kb/e; rm scratch/junk""",
    )
    if decision == "reject":
        api.reject(proposal)
    else:
        api.approve(proposal, only=["a"] if "part" in decision else None)
    back = {"reject": ["a", "b", "d/c"], "approve": [], "approve a part": ["b", "d/c"]}[decision]
    assert store.texts("scratch") == {path: scratch[path] for path in [*back, "stays"]}
    assert all(node.id == ids[path] for path, node in store.ls("scratch").items())


def test_so_is_one_that_was_renamed_and_rewritten_or_that_the_run_had_made(store, api):
    store.seed({"a.md": "only\n", "stays": "s\n"}, "scratch")
    proposal = propose(
        store,
        """mv ../scratch/a.md b.md; echo other > b.md
           echo made > ../scratch/new; mv ../scratch/new .""",
    )
    api.reject(proposal)
    assert store.texts("scratch") == {"a.md": "only\n", "new": "made\n", "stays": "s\n"}


def test_it_comes_back_beside_a_document_that_has_taken_its_name(store, api):
    store.seed({"a.md": "moved\n", "stays": "s\n"}, "scratch")
    proposal = propose(store, "mv ../scratch/a.md .")
    store.put("a.md", "another\n", "scratch")
    assert "is restored" in store.cli("proposals", "reject", str(proposal)).err
    assert sorted(store.texts("scratch").values()) == ["another\n", "moved\n", "s\n"]


@pytest.mark.parametrize("edited", [False, True])
def test_a_deletion_after_a_rejected_edit_spares_what_others_have_written_since(store, api, edited):
    mount = store.mount()
    mount.sh("echo mine > log")
    if edited:
        store.put("log", "theirs\n")
    store.put("d/a", "later\n")
    wait_for(lambda: (mount.root / "kb/d/a").read_text() == "later\n")
    mount.sh("echo again > log")
    store.cli("checkpoint", mount.root)
    mount.sh("rm log")
    first, second = mount.unmount().proposals
    api.reject(first)
    assert len(api.approve(second).conflicts) == edited
    assert ("log" in store.texts()) == edited


@pytest.mark.parametrize("letter", ["x", "語"])
def test_the_longest_reason_reaches_the_agent_whole(store, letter):
    store.seed({"a": "a\n"}, review=True)
    reason = f"{letter * 497}middle{letter * 497}"
    with kbfs.connect(store.url) as api:
        with api.tools("ann") as run:
            run.append("kb/a", "more")
        api.reject(1, reason)
        with api.tools("ann") as run:
            assert f'"{reason}"' in run.list("kb")


@pytest.mark.parametrize("decide", ["approve", "reject"])
def test_a_reason_with_a_denied_term_decides_nothing(store, api, decide):
    proposal = propose(store, "echo two >> log")
    api.configure_base("kb", deny=["Globex"])
    with pytest.raises(kbfs.Blocked, match="that reason"):
        getattr(api, decide)(proposal, reason="As Globex asked.")
    assert (api.proposal(proposal).state, store.text("log")) == ("open", "one\n")
