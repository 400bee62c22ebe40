"""`import`, with and without `--sync`, on what real git checks out."""

import os
import random
import shutil
import subprocess
import sys

import pytest

import kbfs
from kbfs.sync.checkout.ignoring import GitIgnore
from kbfs.sync.listing import listed
from tests.review.sources import Source, ids
from tests.support import call, tree

FILES = {"plan": "one\ntwo\n", "faq": "q\n", "d/a": "a\n", "d/b": "b\n", "e/c": "c\n"}
SUBMODULE = """git init -q ../lib; (cd ../lib; echo s > s; git add .; git commit -qm s)
git submodule -q add ../lib d/lib; git commit -qm lib"""


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    """Git reads only these, whatever the machine has."""
    (tmp_path / "ignore").write_text("*.global\n")
    (tmp_path / "config").write_text(
        f"[core]\nexcludesFile = {tmp_path}/ignore\n[protocol]\nallow = always\n"
        "[uploadpack]\nallowFilter = true\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def source(store):
    with kbfs.connect(store.url) as api:
        source = Source(store, api)
        source.write(FILES)
        source.sh("git init -q; git add .; git commit -qm start")
        yield source


def clone(source, flags="", git="git"):
    """Goes on in a new clone."""
    source.sh(f'{git} clone -q {flags} "file://$PWD" "$PWD+"')
    source.folder = source.folder.with_name(f"{source.folder.name}+")


@pytest.mark.parametrize("where", ["the top", "a subfolder", "a worktree"])
def test_what_git_ignores_is_named_and_not_stored(store, source, where):
    source.sh("echo '*.local' > .git/info/exclude; echo '/d/cache/' > .gitignore")
    source.sh("git add .; git commit -qm rules")
    if where == "a worktree":
        source.sh("git worktree add -q ../tree")
        source.folder = source.folder.with_name("tree")
    source.write(dict.fromkeys(["d/x.local", "d/x.global", "d/cache/x", "d/:new\n*"], "x"))
    prefix = "" if where == "a subfolder" else "d/"
    source.folder /= "" if prefix else "d"
    source.sync()
    imported = source.api.import_folder("plain", source.folder)
    for base, done in (("kb", source.done), ("plain", imported)):
        inside = {path.removeprefix(prefix) for path in store.ls(base) if path.startswith(prefix)}
        assert (inside, done.skipped) == ({"a", "b", ":new\n*"}, {})
        assert set(done.ignored) - {".git"} == {
            prefix + name for name in ("cache", "x.global", "x.local")
        }


@pytest.mark.parametrize("rules", ["build/", "*\n!*/\n!*.md", "*"])
def test_what_git_tracks_is_stored_whatever_the_rules_say(store, source, rules):
    source.write({".gitignore": rules, "d/build/howto.md": "h", "d/build/x.o": "o"})
    source.sh("git add -f .gitignore d/build/howto.md")
    source.sync()
    assert sorted(store.ls()) == source.sh("git ls-files").split()
    assert list(source.api.import_folder("part", source.folder / "d/build").ignored) == ["x.o"]


@pytest.mark.parametrize("rule", ["build/", "/d/build", "out"])
def test_an_ignored_folder_that_is_named_keeps_the_other_rules(store, source, rule):
    source.write({".gitignore": f"{rule}\n*.env\ncache/\n"})
    files = ["a.md", "e/b.md", "key.env", "e/x.global", "e/cache/c"]
    source.write(dict.fromkeys((f"d/build/out/site/{path}" for path in files), "x"))
    done = source.api.import_folder("part", source.folder / "d/build/out/site")
    assert sorted(store.ls("part")) == ["a.md", "e/b.md"]
    assert sorted(done.ignored) == ["e/cache", "e/x.global", "key.env"]


def test_a_rule_that_ignores_every_folder_does_not_empty_the_one_that_is_named(store, source):
    source.write({".gitignore": "*\n", "notes/a.md": "a"})
    assert source.api.import_folder("part", source.folder / "notes").created == 1


def test_a_file_that_git_comes_to_ignore_goes_as_it_would_in_a_fresh_clone(store, source):
    source.sync()
    source.sh("git rm -q --cached faq; echo faq > .git/info/exclude; echo secret > faq")
    assert source.sync() == ["delete faq"]


def test_each_repository_inside_has_its_own_rules(store, source):
    source.sh(SUBMODULE)
    source.sh("echo '*.txt' > .gitignore; git init -q inner; echo key > inner/.git/info/exclude")
    source.sh("echo key > .git/modules/d/lib/info/exclude")
    source.write(dict.fromkeys(["inner/key", "inner/a.txt", "d/lib/key", "d/lib/a.txt"], "x"))
    source.sync()
    added = {".gitignore", ".gitmodules", "inner/a.txt", "d/lib/a.txt", "d/lib/s"}
    assert set(store.ls()) == FILES.keys() | added
    shutil.move(source.folder / "inner", store.mount_point())
    source.api.sync_folder("many", store.folder / "mount 0")
    assert list(store.ls("many")) == ["inner/a.txt"]


def test_a_folder_inside_an_archive_knows_its_submodule_too(store, source):
    source.sh(SUBMODULE)
    source.api.sync_folder("part", source.folder / "d")
    source.sh("rm -rf .git d/lib; mkdir d/lib")
    assert "submodule" in store.cli("import", "part", source.folder / "d", "--sync", code=3).err
    assert "lib/s" in store.ls("part")


def test_a_hook_s_variables_do_not_lead_to_another_repository(store, source, monkeypatch):
    source.sh("git init -q ../other; echo key > .git/info/exclude; echo x > key")
    monkeypatch.setenv("GIT_DIR", str(store.folder / "other/.git"))
    source.sync()
    assert store.texts() == FILES


@pytest.mark.parametrize(
    ("flags", "script", "path", "why"),
    [
        ("", "true", "d/lib", "submodule"),
        ("", "rmdir d/lib", "d/lib", "submodule"),
        ("--recursive", "rm -r .git/modules", "d/lib", "git failed"),
        ("--recursive", "git sparse-checkout set --sparse-index d", "e", "sparse"),
        ("--sparse --filter=blob:none", "mv ../source ../away", "e", "sparse"),
        ("--recursive", "git update-index --skip-worktree faq; rm faq", "faq", "not checked out"),
        ("--recursive", "git update-index --assume-unchanged faq; rm faq", "faq", "not checked"),
        ("--recursive -c core.symlinks=false", "true", "link", "symlink"),
        ("", "rm -rf .git", "d/lib", "submodule"),
    ],
)
def test_a_partial_checkout_deletes_and_replaces_nothing(store, source, flags, script, path, why):
    source.sh(f"ln -s faq link; git add link; {SUBMODULE}")
    source.sync()
    before = store.rows()
    clone(source, flags)
    source.sh(f"{script}; rm plan")
    assert source.sync() == [] and source.done.run is None
    assert why in source.done.skipped[path] and "nothing is deleted" in source.done.skipped["plan"]
    assert path in source.api.import_folder("kb", source.folder, overwrite=True).skipped
    assert store.rows() == before


def test_a_partial_checkout_gives_its_edits_and_a_whole_one_its_deletions(store, source):
    source.sync()
    before = ids(store)
    source.sh("git mv faq e/; git rm -q plan; echo A > d/a; git commit -qam next")
    source.sh("git sparse-checkout set d")
    assert "Left out e: " in store.cli("import", "kb", source.folder, "--sync", code=3).err
    assert store.texts() == FILES | {"d/a": "A\n"}
    source.sh("git sparse-checkout disable")
    assert source.sync() == ["delete plan", "move e/faq faq"]
    assert ids(store)["e/faq"] == before["faq"]


def test_an_lfs_pointer_replaces_nothing(store, source):
    source.write({"a.pdf": "real\r\n"})
    source.sh("git lfs install --local; git lfs track '*.pdf'; git add .; git commit -qm pdf")
    source.sync()
    before = store.texts()
    assert before["a.pdf"] == "real\r\n"
    clone(source)
    for script in ("true", "git mv a.pdf b.pdf", "rm -rf .git; mv b.pdf a.pdf"):
        source.sh(script)
        assert source.sync() == [] and "git lfs pull" in str(source.done.skipped)
    assert "a.pdf" in source.api.import_folder("kb", source.folder, overwrite=True).skipped
    assert store.texts() == before


def test_an_unfinished_merge_and_a_private_edit_are_left_out(store, source):
    source.sync()
    source.sh(
        """git checkout -qb side; echo 1 > faq; git commit -qam 1; git checkout -q -
        echo 2 > faq; git commit -qam 2; git merge -q side || true
        git update-index --skip-worktree d/a d/b; echo password > d/a"""
    )
    assert source.sync() == [] and sorted(source.done.skipped) == ["d/a", "faq"]
    assert list(source.api.sync_folder("part", source.folder / "d").skipped) == ["a"]


@pytest.mark.parametrize(
    ("flags", "attributes"),
    [
        ("-c core.autocrlf=true", ""),
        ("-c core.eol=crlf", "* text=auto"),
        ("", "* text eol=crlf\nimage binary"),
        ("", "plan ident"),
        ("", "faq working-tree-encoding=UTF-16"),
    ],
)
def test_another_clone_s_conversions_change_nothing(store, source, flags, attributes):
    source.write({"plan": "$Id$\none\n", "dos": "kept\r\n", "image": "\0\r\n"})
    source.sh("git add .; git commit -qm more")
    source.sync()
    before = store.texts()
    clone(source, f"-n {flags}")
    source.sh(f"echo '{attributes}' > .git/info/attributes; git checkout -q")
    assert any((source.folder / path).read_bytes() != before[path].encode() for path in before)
    repository = tree(source.folder / ".git")
    assert source.sync() == []
    assert source.api.import_folder("kb", source.folder).skipped == {}
    source.sh(r"printf 'more\r\n' | tee -a d/a dos > d/new")
    assert source.sync() == ["create d/new", "write d/a", "write dos"]
    assert tree(source.folder / ".git") == repository
    source.sh("git add .")
    for path in store.ls():
        shown = subprocess.check_output(["git", "show", f":{path}"], cwd=source.folder)
        assert store.bytes(path) == shown, path


def test_a_base_that_has_a_clone_s_line_endings_keeps_them(store, source):
    clone(source, "-c core.autocrlf=true")
    source.sync(git=False)
    store.put("faq", "theirs\r\n")
    source.sh("git mv plan road")
    assert source.sync() == ["move road plan"]
    assert store.text("road") == "one\r\ntwo\r\n"


def test_a_filter_s_output_is_stored_and_a_clone_without_it_replaces_nothing(store, source):
    turn = "'tr a-z n-za-m'"
    source.sh(f"git config filter.rot.clean {turn}; git config filter.rot.smudge {turn}")
    source.sh("echo 'faq filter=rot' > .gitattributes; echo why > faq; git add .; git commit -qm f")
    source.sync()
    assert store.text("faq") == "why\n"
    clone(source)
    assert source.sync() == [] and '"rot" is not set up' in source.done.skipped["faq"]
    source.api.sync_folder("bare", source.folder)
    assert store.text("faq", base="bare") == "jul\n"
    assert source.api.sync_folder("bare", store.folder / "source").changes == []


def test_git_s_word_counts_for_modes_and_case_where_the_filesystem_s_does_not(store, source):
    source.sh("chmod +x plan; git commit -qam mode")
    source.sync()
    source.sh("git config core.filemode false; chmod -x plan; chmod +x faq")
    assert source.sync() == []
    source.sh("git config core.ignorecase true; mv faq FAQ")
    assert source.sync() == ["move FAQ faq"]


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("chown -R 12345 .", "safe.directory"),
        ("echo junk > .git/index", "index"),
        ("rm .git/index", "not finished"),
        ("rm .git/HEAD", "not a git repository"),
        ("rm -rf .git; echo 'gitdir: /absent' > .git", "not a git repository"),
        (None, "git cannot be run"),
    ],
)
def test_if_git_gives_no_answer_nothing_changes(store, source, monkeypatch, script, why):
    if script and "chown" in script and os.getuid():
        pytest.skip("only root can give a folder away")
    source.sync()
    before = store.rows()
    source.sh(f"echo key > .git/info/exclude; echo x > key; rm faq; {script or ''}")
    with monkeypatch.context() as patch:
        if script is None:
            patch.setenv("PATH", str(store.mount_point()))
        for load in (source.api.sync_folder, source.api.import_folder):
            with pytest.raises(kbfs.KbfsError, match=f"{why}.*git=False"):
                load("kb", source.folder)
        assert store.rows() == before
        assert source.sync(git=False) == ["create key", "delete faq"]


def test_the_command_names_what_git_ignores_and_can_do_without_git(store, source):
    source.write({".gitignore": ".env", ".env": "x"})
    assert "Skipped .env, .git: " in store.cli("import", "kb", source.folder).err
    assert store.json("import", "kb", source.folder, "--sync")["ignored"] == [".env", ".git"]
    assert store.json("import", "kb", source.folder, "--no-git")["created"] == 1


def test_a_folder_that_is_no_checkout_is_ruled_as_git_would_rule_it(tmp_path):
    async def files(folder, **options):
        async with listed(folder, **options) as listing:
            return [each.path for each in listing.found if each.kind != "folder"]

    folder, rng = tmp_path / "folder", random.Random(0)
    for path in ("a.md", "b", "d/a.md", "d/b", "d/d/b", "d/e/a.md", "e/d", "e/#x", "e/y "):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    subprocess.run(["git", "init", "-q", folder], check=True)
    patterns = r"* */ *.md d d/ /d d/* d/** d/**/ **/d **/d/b d/**/b ** /* /*/ ? [ab] \#x #x \ /"
    patterns = [*patterns.split(), "b ", r"y\ ", ""]
    for turn in range(60):
        for place in (folder, folder / "d"):
            rules = [rng.choice(["", "!"]) + rng.choice(patterns) for _ in range(4)]
            (place / ".gitignore").write_text("\n".join(rules if turn else ["*", "!*/", "!*.md"]))
        ours = call(files, folder, git=False, ignores=GitIgnore(folder).ignores)
        assert ours == call(files, folder, git=True), turn


def test_what_git_cannot_read_is_no_licence_to_store_or_delete(store, source):
    # Root reads everything, unless it gives up these rights.
    prefix = () if os.getuid() else ("setpriv", "--bounding-set=-dac_override,-dac_read_search")
    code = (
        "import pathlib, trio; from kbfs.sync.listing import listed\n"
        "async def main():\n"
        "    async with listed(pathlib.Path('d'), git=True) as listing:\n"
        "        print(listing.is_whole, *listing.skipped, *listing.ignored)\n"
        "trio.run(main)"
    )
    command = [*prefix, sys.executable, "-c", code]
    source.sh("mkdir -m 0 d/new d/data; echo data > .git/info/exclude")
    assert subprocess.check_output(command, cwd=source.folder) == b"False new data\n"
    source.sh("chmod 700 d/new d/data; chmod 0 .git/info/exclude")
    done = subprocess.run(command, cwd=source.folder, capture_output=True, check=False)
    assert done.returncode and b"info/exclude': Permission denied" in done.stderr
