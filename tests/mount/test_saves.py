"""Saves, as real tools make them."""

import shlex
import subprocess
import sys

import pytest

from kbfs.model.nodes import Content
from tests.support import TEXT, wait_for

NEW = TEXT.replace("line 2\n", "mine\n")
OUTSIDE = TEXT.replace("line 2\n", "theirs\n")
PYTHON = shlex.quote(sys.executable)
VIM = "vim -u NONE -N -es --cmd 'set writebackup backupskip= backupcopy={}' f.md"
# If vim itself notices that the file has changed, it does not write, and would still exit 0.
EDIT = "-c '2s/.*/mine/' -c w -c 'if &modified | cquit | endif' -c q"

# Each leaves f.md with the text NEW. $T has that text as f.md, in a tar and as a patch.
TOOLS = {
    "echo": 'echo "$(cat $T/f.md)" > f.md',
    "cat": "cat $T/f.md > f.md",
    "cp": "cp $T/f.md f.md",
    "cp -p": "cp -p $T/f.md f.md",
    "tee": "tee f.md < $T/f.md",
    "node": """node -e 'fs.writeFileSync("f.md", fs.readFileSync(process.env.T + "/f.md"))'""",
    "python": f"""{PYTHON} -c 'import shutil, sys; shutil.copyfile(*sys.argv[1:])' $T/f.md f.md""",
    "sort -o": "sort -s -k9 -o f.md $T/f.md",
    "sed -i": "sed -i '2s/.*/mine/' f.md",
    "sed -i.bak": "sed -i.bak '2s/.*/mine/' f.md; rm f.md.bak",
    "perl -i": r"perl -i -pe '$_ = qq(mine\n) if $. == 2' f.md",
    "patch": 'sed "s/^-line 2/-$(sed -n 2p f.md)/" $T/patch | patch -p1',
    "rsync": "rsync -I $T/f.md f.md",
    "temp and rename": "cp $T/f.md .f.tmp; mv .f.tmp f.md || { rm .f.tmp; false; }",
    "vim": f"{VIM.format('no')} {EDIT}",
    "vim, backupcopy": f"{VIM.format('yes')} {EDIT}",
    "git apply": 'sed "s/^-line 2/-$(sed -n 2p f.md)/" $T/patch | git apply',
    "tar x": "tar xf $T/f.tar",
    "install": "install -m 644 $T/f.md f.md",
    "mv from another disk": "cp $T/f.md $T/g.md; mv $T/g.md f.md",
}


@pytest.fixture
def tools(store, tmp_path):
    store.env["T"] = str(tmp_path)
    (tmp_path / "f.md").write_text(NEW)
    (tmp_path / "patch").write_text(
        "--- a/f.md\n+++ b/f.md\n@@ -1,3 +1,3 @@\n line 1\n-line 2\n+mine\n line 3\n"
    )
    subprocess.run(["tar", "cf", "f.tar", "f.md"], cwd=tmp_path, check=True)


@pytest.fixture
def mount(store, tools):
    store.seed({"f.md": TEXT, "other.md": "other\n"})
    return store.mount()


@pytest.fixture
def folders(store, mode, tools):
    """A run with one folder for each tool."""
    store.seed({f"{tool}/f.md": TEXT for tool in TOOLS})
    return store.mount()


def save_with(mount, tool, ok=True):
    mount.sh(f"cd '{tool}'; {TOOLS[tool]}", ok=ok)
    mount.catch_up()


def test_a_save_is_one_version_and_leaves_no_litter(store, folders):
    before = store.ls()
    for tool in TOOLS:
        save_with(folders, tool)
        assert store.text(f"{tool}/f.md") == (folders.kb / tool / "f.md").read_text() == NEW, tool
    report = folders.unmount()
    after = {path: (node.id, node.version) for path, node in store.ls().items()}
    assert after == {path: (node.id, 2) for path, node in before.items()}
    assert store.names_ever() == {"f.md", *TOOLS}
    assert (report.written, report.renamed, report.deleted, report.refused) == (len(TOOLS), 0, 0, 0)


def test_a_stale_save_is_refused_and_leaves_no_litter(store, mode, folders):
    folders.sh("cat */f.md")
    for tool in TOOLS:
        store.put(f"{tool}/f.md", OUTSIDE)
    for tool in TOOLS:
        if mode == "mount":
            folders.sees(f"{tool}/f.md", OUTSIDE)
        save_with(folders, tool, ok=mode != "mount")  # a copy can make no call fail
        assert (folders.kb / tool / "f.md").read_text() == OUTSIDE, tool
    folders.unmount()
    assert store.texts() == {f"{tool}/f.md": OUTSIDE for tool in TOOLS}
    assert {node.version for node in store.ls().values()} == {2}
    assert store.names_ever() == {"f.md", *TOOLS}
    conflicts = store.conflicts()
    assert {conflict.path.partition("/")[0] for conflict in conflicts} == set(TOOLS)
    assert {c.refused for c in conflicts if c.refused and not c.partial} == {
        Content.of(NEW.encode())
    }


@pytest.mark.parametrize("tool", ["echo", "sed -i", "tar x", "vim", "install"])
def test_a_stale_save_fails_before_the_run_has_heard_of_the_edit(store, mount, tool):
    mount.sh("cat f.md")
    store.put("f.md", OUTSIDE)
    mount.sh(TOOLS[tool], ok=False)
    mount.unmount()
    assert store.texts() == {"f.md": OUTSIDE, "other.md": "other\n"}


@pytest.mark.parametrize("tool", ["sed -i", "vim", "vim, backupcopy", "git apply", "tar x"])
def test_a_document_made_in_this_run_keeps_its_id_too(store, mount, tool):
    mount.sh("mkdir new; cp f.md new/f.md")
    before = store.ls()["new/f.md"]
    mount.sh(f"cd new; {TOOLS[tool]}")
    mount.unmount()
    after = store.ls()["new/f.md"]
    assert (after.id, after.version, store.text("new/f.md")) == (before.id, 2, NEW)
    assert store.names_ever() == {"f.md", "other.md", "new"}


@pytest.mark.parametrize("backupcopy", ["yes", "no"])
def test_vim_saves_twice_without_a_warning(store, mount, backupcopy):
    before = store.ls()["f.md"]
    edits = "-c '2s/.*/first/' -c w -c 'sleep 600m' -c checktime -c '2s/.*/mine/' -c w -c q"
    said = mount.sh(f"{VIM.format(backupcopy)} -V1 --cmd 'set updatecount=1' {edits} 2>&1")
    assert "WARNING" not in said and "W11" not in said
    mount.unmount()
    after = store.ls()["f.md"]
    assert (after.id, after.version, store.text("f.md")) == (before.id, 3, NEW)
    assert store.names_ever() == {"f.md", "other.md"}


def test_a_backup_that_is_kept_becomes_a_new_document(store, mode, mount):
    before = store.ls()["f.md"]
    mount.sh("sed -i.bak '2s/.*/mine/' f.md")
    assert mount.sh("cat f.md.bak") == TEXT
    mount.unmount()
    assert store.texts() == {"f.md": NEW, "f.md.bak": TEXT, "other.md": "other\n"}
    assert store.ls()["f.md"].id == before.id


def test_sizes_follow_each_write(store, mount):
    for size in (100, 5000, 10):
        mount.sh(f"""node -e 'fs.writeFileSync("f.md", "x".repeat({size}))'""")
        assert (mount.kb / "f.md").read_text() == store.text("f.md") == "x" * size


def test_a_redirect_stores_no_empty_version_while_it_waits(store, mount, tmp_path):
    script = "{ /bin/true; echo opened >&2; read; echo new; } > f.md"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["bash", "-c", script], cwd=mount.kb, **pipes) as shell:
        assert shell.stderr.readline() == b"opened\n"
        assert store.text("f.md") == TEXT
        shell.communicate(b"\n")
    assert (store.text("f.md"), store.ls()["f.md"].version) == ("new\n", 2)


def test_emptying_is_committed_at_release_and_reported(store, mount):
    mount.sh(": > empty.md; : > f.md; : > other.md; echo x >> other.md")
    assert mount.unmount().truncated == ["kb/f.md"]
    assert store.texts() == {"empty.md": "", "f.md": "", "other.md": "x\n"}


def test_equal_bytes_times_and_modes_make_no_version(store, mount):
    mount.sh("cp f.md $T/same; cp $T/same f.md; sed -i s/absent// f.md; : >> f.md")
    mount.sh("chmod 4751 f.md; touch -d @1000.5 f.md")
    node = store.ls()["f.md"]
    assert (node.version, node.mode, node.mtime) == (1, 0o751, 1000_500_000_000)
    assert store.mount("bob").sh("stat -c '%a %Y' f.md") == "751 1000\n"


def test_delete_then_recreate_keeps_the_document(store, mount):
    before = store.ls()["f.md"]
    mount.sh("echo v2 > a.tmp.1; rm f.md")
    wait_for(store.journal_size)
    mount.sh("mv a.tmp.1 f.md; rm other.md; echo again > other.md")
    assert store.journal_size() == 0
    assert mount.unmount().deleted == 0
    assert store.texts() == {"f.md": "v2\n", "other.md": "again\n"}
    assert (store.ls()["f.md"].id, store.text("f.md", version=1)) == (before.id, TEXT)
    assert store.names_ever() == {"f.md", "other.md"}


def test_a_redirected_loop_is_one_entry_in_the_history(store, mount):
    mount.sh("for n in 1 2 3; do /bin/echo $n; done > f.md")
    assert store.text("f.md") == "1\n2\n3\n"
    assert [each["size"] for each in store.json("log", "kb/f.md")] == [len(TEXT), 6]


def test_an_own_document_moves_and_goes_at_once(store, mount):
    mount.sh("echo 1 > new; mv new renamed")
    assert "renamed" in store.ls()
    mount.sh("rm renamed; touch blank; rm blank")
    assert set(store.ls()) == {"f.md", "other.md"}
    assert store.names_ever() == {"f.md", "other.md", "new", "renamed"}


def test_a_rewritten_document_is_no_helper_and_keeps_its_history(store, mount):
    mount.sh("echo first > notes; echo second > notes; mv notes f.md")
    assert store.texts() == {"f.md": "second\n", "other.md": "other\n"}
    assert store.sql("select count(*) from kbfs.history where name = 'notes' and wrote") == [(2,)]


def test_swap_and_lock_files_live_only_in_their_run(store, mount):
    mount.sh("echo 1 > .f.md.swp; echo 2 >> .f.md.swp; ln -s me@host.1 '.#f.md'; echo 3 > .x.swx")
    assert mount.sh("cat .f.md.swp; readlink '.#f.md'; mv .x.swx kept") == "1\n2\nme@host.1\n"
    assert sorted(mount.unmount().discarded) == ["kb/.#f.md", "kb/.f.md.swp"]
    assert store.names_ever() == {"f.md", "other.md", "kept"}
    assert store.text("kept") == "3\n"


def test_git_works_in_this_run_and_the_next(store, mode, mount):
    git = "git -c user.name=test -c user.email=test@example.invalid -c gc.autoDetach=false"
    work = f"""{git} add -A; {git} commit -qm one; {git} checkout -qb $B; echo $B >> f.md
        {git} commit -qam two; {git} checkout -q main; {git} gc -q; {git} fsck --strict"""
    mount.sh(f"B=first; git init -q -b main .; {work}")
    assert mount.unmount().exit_code == 0
    second = store.mount(at=mount.root)
    second.sh(f"B=second; echo more > more.md; {work}")
    assert second.sh("git status --porcelain; git rev-list --all --count") == "4\n"
    assert second.unmount().exit_code == 0
    assert [path for path in store.ls() if path.endswith(".lock")] == []
    store.mount().sh("git fsck --strict")


def test_link_publishes_the_run_s_own_document(store, mount):
    mount.sh("echo new > t; ln t final; test t -ef final; rm t")
    assert store.text("final") == "new\n"
    store.put("taken", "theirs")
    assert "File exists" in mount.sh("echo mine > t; ln t taken", ok=False)
    assert "not permitted" in mount.sh("ln other.md more.md", ok=False)
    mount.sh("ln t final2; rm t")
    assert mount.unmount().exit_code == 0
    assert store.names_ever() == {"f.md", "other.md", "final", "final2", "taken", "t"}
    assert (set(store.ls()), store.json("trash", "kb")) == (store.names_ever() - {"t"}, [])


@pytest.mark.parametrize(
    ("then", "result"),
    [
        ("echo 2 >> a", {"a": "1\n2\n", "b": "1\n2\n"}),
        ("rm b; echo 2 >> a", {"a": "1\n2\n"}),
        ("mv a c; echo 2 >> c", {"b": "1\n", "c": "1\n2\n"}),
        ("echo 2 > c; mv c b", {"a": "1\n", "b": "2\n"}),
    ],
)
def test_a_name_that_stays_after_a_link_becomes_a_document(store, mount, then, result):
    mount.sh(f"echo 1 > a; ln a b; {then}")
    assert mount.unmount().exit_code == 0
    assert store.texts() == {"f.md": TEXT, "other.md": "other\n"} | result
