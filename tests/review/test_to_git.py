"""`export --git`, by itself and in a round trip with `import --sync`."""

import os
import random
import shutil

import pytest

import kbfs
from kbfs.sync.checkout.git import Git, GitFailed
from tests.review.sources import Source
from tests.support import TEXT

FILES = {"plan": TEXT, "faq": "q\n", "d/a": "a\n", "d/e/c": "c\n"}


class Clone(Source):
    """A repository whose folder `docs` stands for the base."""

    def __init__(self, store, api):
        super().__init__(store, api)
        self.sh("git init -qb main; echo code > code; git add .; git commit -qm code; mkdir docs")
        self.folder /= "docs"

    def commit(self, script):
        self.sh(f"{script}; git add -A .; git commit -qm people")

    def export(self):
        """What it left. A repeat must do nothing, and leave the same."""
        self.exported = done = self.api.export_to_git("kb", self.folder)
        again = self.api.export_to_git("kb", self.folder)
        assert (again.commits, again.head, again.skipped) == (0, done.head, done.skipped)
        return sorted(done.skipped)

    def texts(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_text() for path in files}

    def check_settled(self):
        assert self.export() == [] and self.exported.commits == 0 and self.sync() == []
        assert self.texts() == self.store.texts() and self.store.conflicts() == []
        assert self.sh("git status --porcelain; git fsck --no-dangling") == ""


@pytest.fixture
def api(store):
    with kbfs.connect(store.url, author="olga") as opened:
        yield opened


@pytest.fixture
def clone(store, api):
    clone = Clone(store, api)
    clone.write(FILES)
    clone.commit(":")
    clone.sync()
    store.seed({})
    return clone


def edit(store, line, text):
    store.put("plan", store.text("plan").replace(f"line {line}\n", f"{text}\n"))


def test_runs_that_overlap_become_commits_in_order(store, api):
    store.seed({"plan": "1\n"})
    repository = Source(store, api)
    ann, bob = store.mount("ann"), store.mount("bob")
    ann.sh("echo ann >> plan; printf 'a\\0\\377' > image; mkdir d; echo x > 'd/\"a\nb'")
    bob.sh("echo bob >> plan; echo run > tool; chmod +x tool; ln -s plan link")
    ann.sh("echo again >> plan")
    ann.unmount(), bob.unmount()
    api.acting_as("pat@example.com").move("kb/d", "kb/e")
    before = store.rows()
    store.go_remote(agent="ann", read_only=True)
    done = store.json("export", "kb", repository.folder, "--git")
    assert store.rows() == before and done["skipped"] == []
    authors = repository.sh("git log --reverse --format='%an <%ae>'").splitlines()
    assert done["commits"] == len(authors) and authors[-1] == "pat@example.com <pat@example.com>"
    blamed = repository.sh("git blame --line-porcelain plan | sed -n 's/^author\\(-time\\)* //p'")
    assert blamed.split()[2::2] == ["ann", "bob", "ann"]
    assert int(blamed.split()[-1]) >= int(api.versions("kb/plan")[-1].at.timestamp())
    assert repository.sh("git show --format= --name-status").startswith("R100")
    assert (repository.folder / "image").read_bytes() == b"a\0\xff"
    assert (repository.folder / 'e/"a\nb').exists() and os.access(
        repository.folder / "tool", os.X_OK
    )
    assert os.readlink(repository.folder / "link") == "plan"
    assert (
        repository.sh(
            "git status --porcelain; git fsck --strict --no-dangling; git for-each-ref refs/kbfs"
        )
        == ""
    )
    assert "Nothing to commit" in store.cli("export", "kb", repository.folder, "--git").out


def test_neither_side_s_work_comes_back_to_it(store, clone):
    clone.check_settled()
    store.turn("echo more >> plan; mv d/a A; mv d/e f; rm faq; echo n > n")
    clone.commit("echo people > theirs")
    assert clone.export() == [] and clone.sync() == ["create theirs"]
    assert "d" in store.folders()  # though git has dropped it
    clone.check_settled()
    clone.commit("echo 2 > theirs; git mv A B; chmod +x n")
    clone.sync()
    clone.sh("git revert --no-edit HEAD")
    assert clone.export() == [] and clone.exported.commits == 0
    clone.sync()
    clone.check_settled()


def test_people_go_on_from_an_export_before_any_sync(store, clone):
    store.turn("echo more >> plan; echo 1 > new; echo 2 > unwanted; echo Q > faq; mv d g")
    clone.export()
    clone.commit("sed -i s/more/less/ plan; echo 11 > new; git rm -q unwanted; echo q > faq")
    assert clone.sync() == ["delete unwanted", "write faq", "write new", "write plan"]
    clone.check_settled()
    clone.api.restore("kb/unwanted")
    assert clone.sync() == [] and clone.export() == []
    clone.check_settled()


def test_edits_on_both_sides_are_merged_and_moves_carry_them(store, clone):
    clone.commit("sed -i 's/line 9$/people/' plan; echo A > d/a; git mv faq help")
    edit(store, 2, "agent")
    store.mv("d", "g")
    store.put("faq", "Q\n")
    assert clone.export() == ["faq"]
    assert clone.sync() == ["move help faq", "write g/a", "write plan"]
    assert clone.export() == [] and clone.texts()["help"] == "Q\n"
    assert {"people", "agent"} < {*store.text("plan").split("\n")}
    clone.check_settled()


def test_a_merge_closes_the_conflict_of_a_sync_that_came_first(store, clone):
    clone.commit("sed -i 's/line 9$/people/' plan")
    edit(store, 2, "agent")
    assert clone.sync() == ["conflict plan"] and clone.export() == []
    assert clone.sync() == ["write plan"]
    clone.check_settled()


def test_a_base_that_follows_another_folder_is_mirrored_whole(store, clone, tmp_path):
    for text in ("Q", "q", "Q"):
        clone.commit(f"echo {text} > faq")
        clone.sync()
        assert clone.api.export_to_git("kb", tmp_path / "mirror").commits
        assert (tmp_path / "mirror/faq").read_text() == f"{text}\n"


@pytest.mark.parametrize("keep", ["stored", "refused"])
@pytest.mark.parametrize("script", ["sed -i 's/line 2$/people/' plan", "git rm -q plan"])
def test_a_clash_is_left_until_the_owner_decides(store, clone, script, keep):
    clone.commit(script)
    theirs = clone.texts().get("plan")
    edit(store, 2, "agent")
    store.put("faq", "Q\n")
    ours = store.text("plan")
    assert "Left out plan" in store.cli("export", "kb", clone.folder, "--git", code=3).err
    assert clone.export() == ["plan"] and clone.sync() == ["conflict plan"]
    assert clone.export() == ["plan"] and clone.texts().get("plan") == theirs
    clone.api.resolve(1, keep)
    assert clone.export() == []
    assert clone.texts().get("plan") == (ours if keep == "stored" else theirs)
    clone.check_settled()


def test_an_export_that_is_never_merged_changes_nothing(store, clone):
    store.put("faq", "Q\n")
    clone.sh("git switch -qc proposed")
    clone.export()
    clone.sh("git switch -q main")
    assert clone.sync() == [] and store.text("faq") == "Q\n"
    clone.sh("git merge -q --squash proposed; git commit -q --no-edit")
    clone.commit("echo QQ > faq")
    assert clone.export() == [] and clone.sync() == ["write faq"]
    clone.check_settled()


WORK = {
    "an edit": "echo mine > faq",
    "a staged edit": "echo mine > faq; git add faq; git show HEAD:./faq > faq",
    "a deletion": "rm faq",
    "an untracked file": "echo mine > new",
    "an ignored file": "echo new > ../.git/info/exclude; echo mine > new",
    "an ignored folder": "echo new > ../.git/info/exclude; mkdir new; echo mine > new/x",
    "an ignored symlink": "echo g > ../.git/info/exclude; ln -s .. g",
    "a hidden edit": "git update-index --assume-unchanged faq; echo mine > faq",
}


def test_uncommitted_work_stays(store, clone):
    for path in ("faq", "new", "g/x"):
        store.put(path, "agent\n")
    state = (
        "git rev-parse HEAD; git ls-files -s ..; find . -type f -o -type l | sort; grep -r . | sort"
    )
    for script in WORK.values():
        before = clone.sh(f"{script}; {state}")
        with pytest.raises(kbfs.KbfsError, match=r"uncommitted work|not uptodate"):
            clone.export()
        assert clone.sh(state) == before
        clone.sh("git update-index --no-assume-unchanged faq; git reset -q --hard; git clean -qfdx")
    clone.sh("echo mine > plan; echo mine > ../code; git add ../code; echo agent > new")
    assert clone.export() == []
    assert clone.sh("git status --porcelain") == "M  code\n M docs/plan\n"


@pytest.mark.parametrize("step", ["fast-import", "read-tree", "update-ref"])
def test_an_export_that_is_cut_off_is_finished_by_the_next(store, clone, monkeypatch, step):
    store.turn("echo Q > faq; echo 1 > new; echo A > d/a; rm plan")
    real = Git.ask

    def ask(git, *arguments, **options):
        if arguments[0] == step == "read-tree":
            clone.sh("rm plan d/a; echo Q > faq; printf 1 > new")  # it has come so far
        if arguments[0] == step:
            raise GitFailed("git was killed")
        return real(git, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(kbfs.KbfsError, match="killed"):
        patch.setattr(Git, "ask", ask)
        clone.export()
    store.put("faq", "later\n")
    assert clone.export() == []
    assert clone.sh("git log --format=%an faq").split()[1:] == ["ann", "n"]
    clone.check_settled()


def test_the_user_s_settings_change_no_byte(store, clone):
    clone.commit("echo '*.log' > .gitignore; echo '*.key filter=rot' > .gitattributes")
    clone.sync()
    clone.sh(
        "git config core.autocrlf true; git config commit.gpgsign true; git config user.name Pat\n"
        "for h in pre-commit post-checkout reference-transaction post-index-change; do\n"
        "  echo 'touch hooked; exit 1' > ../.git/hooks/$h; chmod +x ../.git/hooks/$h; done"
    )
    files = {"lf": "a\n", "crlf": "a\r\n", "kept.log": "x\n", "a.key": "secret"}
    for path, text in (files | {".git/config": "x", "d/.GIT/hooks/x": "x"}).items():
        store.put(path, text)
    with pytest.raises(kbfs.KbfsError, match=r'filter "rot" for .* is not set up'):
        clone.export()
    clone.sh("for s in clean smudge; do git config filter.rot.$s 'tr a-z n-za-m'; done")
    assert clone.export() == [] and clone.exported.ignored == [".git", "d/.GIT"]
    assert not (clone.folder / "../hooked").exists() and not (clone.folder / ".git").exists()
    shown = clone.sh(
        "rm ../.git/hooks/*; git show HEAD~2:./lf HEAD:./crlf HEAD:./kept.log HEAD:./a.key | od -c"
    )
    assert shown == clone.sh("printf 'a\\na\\r\\nx\\nfrperg' | od -c")
    assert clone.sh("git status --porcelain; git log -1 --format=%cn") == "Pat\n"
    assert clone.sync() == []


def test_pruned_and_erased_history(store, clone, tmp_path):
    store.put("old", "1\n")
    mount = store.mount()
    mount.sh("echo Q > temporary")
    clone.export()
    mount.sh("mv temporary faq")
    mount.unmount()
    assert clone.export() == [] and clone.texts() == store.texts()
    clone.sync()
    store.turn("rm old d/a; echo C > d/e/c; sed -i 's/line 2$/agent/' plan")
    clone.commit("sed -i 's/line 9$/people/' plan; git rm -q faq; echo x > theirs")
    clone.api.configure_base("kb", retention=0)
    clone.api.gc("kb")
    store.put("later", "1\n")
    assert clone.export() == ["plan"]
    assert sorted(clone.texts()) == ["d/e/c", "later", "plan", "theirs"]
    assert clone.sync() == ["conflict plan", "create theirs", "delete faq"]
    clone.api.resolve(1, "refused")
    clone.check_settled()
    assert clone.api.export_to_git("kb", tmp_path / "new").commits > 1
    assert sorted(each.name for each in (tmp_path / "new").iterdir())[1:] == sorted(
        os.listdir(clone.folder)
    )


def test_an_exported_term_does_not_come_back_after_its_redaction(store, clone):
    store.put("faq", "Ask Globex.\n")
    store.put("new", "Globex pays.\n")
    clone.export()
    store.cli("redact", "kb", "--term", "Globex", "--yes", code=None)
    assert clone.sync() == [] and sorted(clone.done.skipped) == ["faq", "new"]
    assert "Globex" not in str(store.texts())


@pytest.mark.parametrize(
    "erasing",
    [
        ["redact", "kb", "--term", "Globex", "--yes"],
        ["purge", "kb/at-Globex", "--yes"],
    ],
    ids=lambda words: words[0],
)
def test_what_was_exported_and_then_erased_does_not_come_back(store, clone, erasing):
    store.put("at-Globex/deal", "terms\n")
    store.mv("faq", "at-Globex/faq")
    clone.export()
    store.cli(*erasing)
    before = store.ls().keys()
    clone.commit("echo 1 > at-Globex/more; echo 2 >> at-Globex/deal; echo 3 > theirs")
    assert clone.sync() == ["create theirs"] and "at-Globex" in clone.done.skipped
    assert store.ls().keys() == before | {"theirs"}
    clone.commit("git rm -qr at-Globex")
    clone.sync()
    assert clone.done.skipped == {}
    clone.commit("mkdir at-Globex; echo anew > at-Globex/deal")
    assert clone.sync() == ["create at-Globex/deal"]


def test_a_purged_export_keeps_no_other_file_out(store, clone):
    store.put("d/key", "secret\n")
    clone.export()
    clone.api.purge("kb/d/key")
    clone.commit("echo 1 > d/new")
    assert clone.sync() == ["create d/new"] and [*clone.done.skipped] == ["d/key"]
    assert clone.export() == []
    clone.check_settled()


def test_a_text_that_git_got_after_its_redaction_can_be_edited(store, clone):
    store.put("new", "Globex pays.\n")
    store.cli("redact", "kb", "--term", "Globex", "--yes")
    clone.export()
    clone.commit("echo Soon. >> new")
    assert clone.sync() == ["write new"] and store.text("new") == "[redacted] pays.\nSoon.\n"


@pytest.mark.parametrize("attribute", ["text", "text eol=crlf", "text=auto"])
def test_line_endings_that_git_converts_are_no_edit(store, clone, attribute):
    clone.commit(f"echo '* {attribute}' > .gitattributes")
    clone.sync()
    for text in (b"a\r\nb\r\n", b"a\r\nb\nc\r\n"):
        clone.api.write("kb/dos", text, force=True)
        assert clone.export() == [] and clone.exported.commits == 1
        assert clone.sync() == [] and len(clone.api.versions("kb/dos")) == text.count(b"\n") - 1
    clone.commit("echo people > dos")
    assert clone.sync() == ["write dos"]


def test_an_agent_s_token_commits_no_import_back(store, clone):
    clone.commit("echo Q > faq")
    clone.sync()
    clone.sh("git revert --no-edit HEAD")
    store.go_remote(agent="ann", read_only=True)
    done = store.json("export", "kb", clone.folder, "--git", code=None)
    assert (done["commits"], done["skipped"], clone.texts()["faq"]) == (0, [], "q\n")


def test_a_sync_takes_nothing_from_a_checkout_that_is_half_moved(store, clone, monkeypatch):
    store.turn("mv faq help; chmod +x plan; echo whole > new")
    real = Git.ask

    def ask(git, *arguments, **options):
        if arguments[0] == "read-tree":
            clone.sh("rm faq; : > plan; printf who > new")
            raise GitFailed("git was killed")
        return real(git, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(kbfs.KbfsError, match="killed"):
        patch.setattr(Git, "ask", ask)
        clone.export()
    assert clone.sync() == [] and sorted(clone.done.skipped) == ["faq", "help", "new", "plan"]
    assert clone.export() == []
    clone.check_settled()


def test_a_locale_that_is_not_utf_8_garbles_no_name(store, clone, tmp_path):
    store.put("café", "1\n")
    store.env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    refused = store.cli("export", "kb", clone.folder, "--git", code=1, fork=False)
    plain = store.cli("export", "kb", tmp_path / "plain", code=3, fork=False)
    assert "PYTHONUTF8=1" in refused.err and "PYTHONUTF8=1" in plain.err
    store.env["PYTHONUTF8"] = "1"
    store.cli("export", "kb", clone.folder, "--git", fork=False)
    clone.check_settled()


def test_what_it_refuses(store, clone, tmp_path):
    store.put("faq", "Q\n")
    clone.sh(f"git clone -q --depth 1 file://$(realpath ..) {tmp_path}/shallow")
    assert (
        "--unshallow" in store.cli("export", "kb", tmp_path / "shallow/docs", "--git", code=1).err
    )
    clone.sh("git switch -qc other; git commit -q --allow-empty -m x; git switch -q main")
    clone.sh("git merge -q --no-ff --no-commit other")
    assert "middle of a merge" in store.cli("export", "kb", clone.folder, "--git", code=1).err
    assert (
        "cannot be written"
        in store.cli("export", "kb", clone.folder / "faq/x", "--git", code=1).err
    )
    assert "no base" in store.cli("export", "absent", tmp_path / "new", "--git", code=1).err
    assert not (tmp_path / "new").exists()


@pytest.mark.long
@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_work_syncs_and_exports_settles(store, clone, seed):
    """People have some documents and the agents others."""
    chance, expected = random.Random(seed), dict(FILES)
    store.put("anchor", expected.setdefault("anchor", "1\n"))
    clone.api.configure_base("kb", max_delete="100%")
    for number in range(24):
        side = chance.choice(["people", "agent"])
        path, other = (f"{side}/{n}" for n in chance.sample(["a", "b", "x/c", "x/d", "y/e"], 2))
        match chance.choice(["write", "write", "write", "move", "delete", "sync", "export"]):
            case "write":
                expected[path] = text = f"{side} {chance.choice([0, number])}\n"
                store.put(path, text) if side == "agent" else clone.write({path: text})
            case "move" if path in expected and other not in expected:
                expected[other] = expected.pop(path)
                if side == "agent":
                    store.mv(path, other)
                else:
                    clone.write({other: ""})
                    shutil.move(clone.folder / path, clone.folder / other)
            case "delete" if path in expected:
                del expected[path]
                store.rm(path) if side == "agent" else (clone.folder / path).unlink()
            case "sync":
                clone.api.sync_folder("kb", clone.folder)
            case "export":
                assert clone.api.export_to_git("kb", clone.folder).skipped == {}
        clone.sh("git add -A .; git diff --cached --quiet || git commit -qm people")
    assert clone.export() == []
    clone.sync()
    clone.check_settled()
    assert store.texts() == expected
    assert clone.sh("git log --format=%an -- people | sort -u") in ("n\n", "")
