"""Quotas: what counts, who is refused and when, and what still works in a full base."""

import errno
import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import kbfs
from kbfs.store import runs
from tests.store.psql import Agent
from tests.support import errno_of, wait_for

FILES = {"a.md": "a\n", "b.md": "b\n", "d/c.md": "c\n"}
MIB = 2**20


@pytest.fixture
def owner(store):
    store.seed(FILES)
    with kbfs.connect(store.url) as connected:
        yield connected


def used(owner):
    return owner.base("kb").used


def leave_room(owner, size):
    return owner.configure_base("kb", quota=used(owner) + size).quota


def test_the_settings_and_the_use_are_shown(store, owner):
    assert (owner.base("kb").quota, owner.base("kb").run_quota) == (None, 2 * 2**30)
    assert used(owner) == 4 * 1024 + 3 * (256 + 2)
    store.cli("base", "set", "kb", "--quota", "5G", "--run-quota", "off")
    (base,) = store.json("base", "list")
    assert (base["used"], base["quota"], base["run_quota"]) == (4870, 5 * 2**30, None)
    assert "4870" in store.cli("base", "list").out.replace(",", "")
    assert (owner.metrics().used, owner.metrics().quotas) == ({"kb": 4870}, {"kb": 5 * 2**30})
    for bad in ("0", "-1", "lots", "999999999999G"):
        assert "500M" in store.cli("base", "set", "kb", f"--quota={bad}", code=2).err
    for bad in (0, 2**63):
        with pytest.raises(kbfs.Invalid):
            owner.configure_base("kb", run_quota=bad)
    store.sql("update kbfs.usage set bytes = bytes + 1")
    assert [each.problem for each in owner.check()] == [
        "the base has the wrong count of used bytes"
    ]
    owner.delete_base("kb")
    assert store.sql("select * from kbfs.usage") == []


LOOPS = {
    "versions": "head -c 9000 /dev/urandom > a.md",
    "small saves": "echo $i > a.md",
    "appends": "echo $i >> a.md",
    "empty files": ": > e$i",
    "modes": "chmod 6$((i % 2 * 4))0 a.md",
    "folders": "mkdir f$i",
    "renames": "mv own$((i - 1)) own$i",
}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("setting", ["quota", "run_quota"])
def test_a_loop_in_a_mount_hears_of_the_quota(store, owner, loop, setting):
    before = used(owner)
    owner.configure_base("kb", **{setting: 30_000 + before * (setting == "quota")})
    mount = store.mount()
    said = mount.sh(f"echo > own0; for i in $(seq 2000); do {LOOPS[loop]}; done", ok=False)
    assert "Disk quota exceeded" in said
    if loop not in ("modes", "renames"):
        assert f"--{setting.replace('_', '-')}`" in (mount.root / ".kbfs/status").read_text()
    mount.sh("rm b.md")
    report = mount.unmount()
    assert report.deleted == 1 and store.holds() == [] and store.bytes("a.md")
    assert 20_000 < used(owner) - before < (MIB if loop == "folders" else 33_000)


def test_a_full_base_loses_nothing_and_the_run_ends(store, owner, mode):
    mount = store.mount()
    mount.sh("mkdir new; mv d/c.md new/")
    owner.configure_base("kb", quota=1)
    mount.sh("rm b.md")
    mount.sh("rm a.md; echo unsaved > a.md", ok=None)
    report = mount.unmount()
    assert store.texts() == {"a.md": "a\n", "new/c.md": "c\n"}
    assert report.failed == ["kb/a.md"] and "--quota`" in " ".join(report.notices)
    if mode != "mount":
        assert (mount.kb / "a.md").read_text() == "unsaved\n"
        store.mount(at=mount.root).unmount()
        kept = [each.read_text() for each in mount.root.glob(".kbfs/kept/**/a.md")]
        assert kept == ["unsaved\n"]


def test_a_live_run_can_write_as_soon_as_the_quota_is_raised(store, owner):
    owner.configure_base("kb", quota=1)
    mount = store.mount()
    assert errno_of((mount.kb / "new").touch) == errno.EDQUOT
    owner.configure_base("kb", quota="off")
    mount.sh("echo new > new")
    owner.configure_base("kb", quota=1)
    wait_for(lambda: "quota" in mount.sh("mkdir -p x/$RANDOM 2>&1 || true"))
    assert store.text("new") == "new\n"


@pytest.mark.parametrize("review", [False, True])
def test_the_tools_are_refused_and_can_still_delete(store, owner, review):
    owner.link("ann", "kb", review=review)
    leave_room(owner, 5000)
    with owner.tools("ann") as run:
        assert not run.call("write", {"path": "kb/fits.md", "content": "x"}).is_error
        refused = run.call("write", {"path": "kb/big.md", "content": "y" * 5000})
        assert refused.is_error and "raise the base's quota" in refused.text
        owner.configure_base("kb", quota=1)
        assert not run.call("delete", {"path": "kb/a.md"}).is_error
    for proposal in owner.proposals():
        owner.approve(proposal.id)
    assert sorted(store.ls()) == ["b.md", "d/c.md", "fits.md"]


def test_the_owner_can_clean_up_and_the_use_falls(store, owner):
    clean = used(owner)
    run = store.turn("for i in 1 2 3; do head -c 99999 /dev/urandom > a.md; done; cp a.md junk")
    owner.write("kb/large", os.urandom(MIB))
    owner.configure_base("kb", quota=clean + 20_000)
    for write in (["put", "kb/new"], ["mv", "kb/b.md", "kb/e.md"]):
        assert "kbfs base set --quota" in store.cli(*write, stdin="new", code=1).err
    assert owner.undo(run).left == []
    owner.remove("kb/b.md")
    full = used(owner)
    owner.purge("kb/large")
    assert full - used(owner) > MIB
    owner.configure_base("kb", retention=0)
    owner.gc("kb")
    assert used(owner) <= clean + 1024
    owner.write("kb/new", b"new")


def test_the_quota_of_a_run_spares_the_owner_and_the_next_run(store, owner, tmp_path):
    owner.configure_base("kb", run_quota=50_000)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/large").write_bytes(os.urandom(MIB))
    store.cli("import", "kb", tmp_path / "in")
    for name in ("one", "two"):
        store.turn(f"head -c 40000 /dev/urandom > {name}")
    assert {"large", "one", "two"} <= store.ls().keys()


def test_a_large_write_is_refused_before_it_uses_up_the_room(store, owner):
    before = leave_room(owner, 20 * MIB) - 20 * MIB
    store.go_remote(agent="ann")
    assert "no room" in store.cli("put", "kb/large", stdin=os.urandom(21 * MIB), code=1).err
    assert used(owner) == before


def test_a_credential_in_psql_gets_no_further_than_the_reserve(store, owner):
    quota = leave_room(owner, 2000)
    agent, node = Agent(store), store.ls()["a.md"]
    staging = f"""select kbfs_api.stage('{agent.run}', {agent.bases["kb"]},
                  '{json.dumps({"chunks": [[0, 3000]]})}', repeat('x', 3000)::bytea)"""
    assert "no room" in agent.sql(staging, ok=False)
    chmod = {"steps": [{"node": node.id, "action": "change", "mode": 384}]}
    agent.commit("kb", True, **chmod)
    assert "no room" in agent.commit("kb", False, **chmod)
    undoing = Agent(store, mode="command", label="undo 1")
    assert "no room" in undoing.commit("kb", False, **chmod)
    assert used(owner) <= quota
    long = "p" * 100_000
    for _ in range(10):  # a new run gets no new reserve
        Agent(store).commit("kb", True, conflicts=[{"kind": "unfinished", "path": long}])
    for part in (
        {"conflicts": [{"kind": "unfinished", "path": long}]},
        {"journal": {"put": [{"node": str(uuid.uuid4()), "kind": "folder", "path": long}]}},
    ):
        assert "no room" in agent.commit("kb", False, **part)
    agent.commit("kb", True, steps=[{"node": node.id, "action": "delete"}], reconciled=True)


def test_writers_beside_gc_never_pass_the_quota_and_the_count_stays_exact(store, owner):
    owner.configure_base("kb", retention=0)
    quota = leave_room(owner, 300_000)

    def write(number):
        with kbfs.connect(store.url) as mine, pytest.raises(kbfs.OverQuota):
            for turn in range(500):
                mine.write(f"kb/{number}/{turn // 2}", os.urandom(5000), force=True)
                assert used(mine) <= quota

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, number) for number in range(3)]
        while not all(each.done() for each in writers):
            owner.gc("kb")
        for each in writers:
            each.result()
    assert owner.check() == []
    assert len(store.sql("select from kbfs.usage")) <= 4


def test_the_http_api_and_the_metrics(store, owner):
    server = store.serve(env={"KBFS_METRICS_TOKEN": "m" * 32})
    headers = {"authorization": f"Bearer {store.token(owner=True)}"}
    with httpx2.Client(base_url=server.url, headers=headers, timeout=60) as http:
        assert http.patch("/api/v1/bases/kb", json={"quota": 5000}).json()["used"] == 4870
        refused = http.put("/api/v1/bases/kb/documents/new", content=b"new")
        assert (refused.status_code, refused.json()["code"]) == (507, "OverQuota")
        assert "raise the base's quota" in refused.json()["detail"]
        metrics = http.get("/metrics", headers={"authorization": f"Bearer {'m' * 32}"}).text
    assert 'kbfs_used_bytes{base="kb"} 4870' in metrics
    assert 'kbfs_quota_bytes{base="kb"} 5000' in metrics


def test_a_tenant_can_neither_change_the_quota_nor_pass_it_without_end(store, owner, monkeypatch):
    owner.add_member("pat", "kb", "owner")
    quota, server = leave_room(owner, 100_000), store.serve()
    for grant in ({"user": "pat"}, {"owner": True, "bases": ["kb"]}):
        headers = {"authorization": f"Bearer {store.token(**grant)}"}
        with httpx2.Client(
            base_url=f"{server.url}/api/v1/bases", headers=headers, timeout=60
        ) as http:
            for wanted in ("off", quota + 1, quota - 1):
                assert http.patch("/kb", json={"quota": wanted}).status_code == 403
            assert http.patch("/kb", json={"quota": quota, "run_quota": 9000}).is_success
    assert (owner.base("kb").quota, owner.base("kb").run_quota) == (quota, 9000)
    start = runs.start  # a changed client calls each of its runs an undo
    monkeypatch.setattr(runs, "start", lambda *a, **k: start(*a, **k | {"label": "undo x"}))
    with kbfs.connect(server.url, token=store.token(user="pat")) as pat:
        pat.write("kb/first", os.urandom(MIB))
        with pytest.raises(kbfs.OverQuota):
            pat.write("kb/second", os.urandom(MIB))
        pat.remove("kb/first")
    owner.write("kb/third", os.urandom(MIB))
