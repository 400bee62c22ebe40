"""What the agent and its harness are told."""

import errno
import os

import pytest

from tests.support import errno_of


@pytest.fixture
def mount(store):
    store.seed({"f": "old\n", "d/g": "g\n"})
    return store.mount()


def refuse(store, mount):
    store.mount("bob").sh("echo theirs > f")
    mount.sh("echo mine > f", ok=False)


def test_the_control_folder_can_be_entered_but_is_not_listed(mount):
    assert os.listdir(mount.root) == ["kb"]
    assert sorted(os.listdir(mount.root / ".kbfs")) == ["README", "conflicts", "empty", "status"]
    assert len((mount.root / ".kbfs/README").read_text().splitlines()) == 10
    assert mount.sh("cat ../.kbfs/status") == "Nothing was refused, and nothing is waiting.\n"
    assert errno_of(os.mkdir, mount.root / ".kbfs/conflicts/x") in (errno.EPERM, errno.EACCES)
    mount.sh("echo x > ../.kbfs/status", ok=False)


def test_status_says_which_document_who_and_what_to_do(store, mount):
    refuse(store, mount)
    status = mount.sh("""node -e 'console.log(fs.readFileSync("../.kbfs/status", "utf8"))'""")
    for words in ("kb/f", "bob changed it", "Read it again, then repeat your edit"):
        assert words in status
    number = store.conflicts()[0].id
    folder = mount.root / ".kbfs/conflicts"
    assert sorted(os.listdir(folder)) == [f"{number}.diff", f"{number}.refused"]
    assert (folder / f"{number}.refused").read_text() == "mine\n"
    assert "-theirs\n+mine\n" in (folder / f"{number}.diff").read_text()


def test_status_new_tells_each_thing_once(store, mount):
    assert store.cli("status", mount.root, "--new").out == ""
    refuse(store, mount)
    assert "kb/f" in store.cli("status", mount.root, "--new").out
    mount.sh("mv d e")
    news = store.cli("status", mount.root, "--new").out
    assert "rename d/ to e/" in news and "kb/f" not in news
    assert store.cli("status", mount.root, "--new").out == ""
    whole = store.json("status", mount.root)
    assert [each["path"] for each in whole["conflicts"] + whole["journal"]] == ["f", "d"]


def test_the_prompt_names_the_bases_and_the_remedy(store, mount):
    store.seed({}, "rules", read_only=True)
    prompt = store.cli("prompt", "ann", "--at", "/kb").out
    for words in ("/kb/kb,", "/kb/rules (read-only)", "read it again", "/kb/.kbfs/status"):
        assert words in prompt


@pytest.mark.parametrize(
    "how", ["echo kb > ../.kbfs/empty", "env -u KBFS_DATABASE_URL kbfs empty kb --yes"]
)
def test_an_agent_empties_a_base_on_purpose(store, mount, how):
    earlier = store.mount("bob")
    earlier.sh("rm -r ./*")
    assert earlier.unmount().holds == 1
    assert mount.sh(f"cat f > /dev/null; rm d/g; ({how}) > /dev/null; ls; ! test -e f") == ""
    assert (store.ls(), store.holds(), store.folders()) == ({}, [], [])
    mount.sh("echo new > f")
    report = mount.unmount()
    assert (report.deleted, report.exit_code, store.texts()) == (2, 0, {"f": "new\n"})


def test_a_link_may_forbid_emptying(store):
    store.seed({"f": "1"}, may_empty=False)
    mount = store.mount()
    assert "Permission denied" in mount.sh("echo kb > ../.kbfs/empty", ok=False)
    assert "does not let it empty" in mount.sh("kbfs empty kb --yes", ok=False)
    assert "Invalid argument" in mount.sh("echo nope > ../.kbfs/empty", ok=False)
    assert store.texts() == {"f": "1"}
