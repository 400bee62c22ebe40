"""A save lands if it takes back nothing that others changed, however the tool saves."""

import os
import shlex
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import TEXT, wait_for

PYTHON = shlex.quote(sys.executable)


def python(mode, statement):
    code = f'import os\nnew = open(os.environ["NEW"])\nwith open("f", "{mode}") as f: {statement}'
    return f"{PYTHON} -c '{code}'"


# Each saves the file $NEW as f.
SAVES = {
    "python": python("w", "f.write(new.read())"),
    "writelines": python("w", "f.writelines(new)"),
    "r+": python("r+", "f.write(new.read()); f.truncate()"),
    "node": """node -e 'fs.writeFileSync("f", fs.readFileSync(process.env.NEW))'""",
    "cp": "cp $NEW f",
    "tee": "cat $NEW | tee f > /dev/null",
    "here-document": "cat > f <<END\n$(cat $NEW)\nEND",
    "dash": """dash -c 'printf "%s\\n" "$(cat $NEW)" > f'""",
    "rename": "cp $NEW t; mv t f || { rm t; false; }",
    "vim": "vim -u NONE -N -es f -c '%!cat $NEW' -c w -c 'if &modified | cquit | endif' -c q",
}
CHANGES = {
    "adds at the end": lambda text: f"{text}theirs\n",
    "changes the top": lambda text: text.replace("line 1\n", "theirs\n"),
    "removes": lambda text: text.replace("line 15\n", ""),
}


def saving(store, mount, script, text, ok=True):
    (store.folder / "new").write_text(text)
    return mount.sh(f"export NEW={shlex.quote(str(store.folder / 'new'))}; {script}", ok=ok)


@pytest.fixture
def mount(store):
    store.seed({"f": TEXT, "other": "other\n"})
    return store.mount()


def edit_outside(store, mount, text, path="f"):
    store.put(path, text)
    mount.sees(path, text)


@pytest.mark.parametrize(
    "lines", [20, pytest.param(40_000, marks=pytest.mark.long)], ids=["small", "400 KB"]
)
@pytest.mark.parametrize("change", CHANGES)
def test_a_correct_save_lands_and_a_stale_one_fails_its_tool(store, change, lines):
    old = "".join(f"line {n}\n" for n in range(1, lines + 1))
    theirs, tools = CHANGES[change](old), [t for t in SAVES if lines < 100 or t != "dash"]
    store.seed({f"{tool}/f": old for tool in tools})
    mount = store.mount()
    for tool in tools:
        store.put(f"{tool}/f", theirs)
    for tool in tools:
        mount.sees(f"{tool}/f", theirs)
        correct, stale = (text.replace("line 9\n", "mine\n") for text in (theirs, old))
        saving(store, mount, f"cd '{tool}'; {SAVES[tool]}", correct)
        assert store.text(f"{tool}/f") == correct, tool
        saving(store, mount, f"cd '{tool}'; {SAVES[tool]}", stale, ok=False)
        assert store.text(f"{tool}/f") == correct, tool
    assert sorted(store.kinds()) == sorted(("stale-write", f"{t}/f", "open") for t in tools)


@pytest.mark.long
def test_a_save_at_the_size_limit_lands_and_one_past_it_is_refused(store):
    old = "".join(f"line {n:025}\n" for n in range(270_000))
    store.seed({"f": old})
    mount = store.mount()
    edit_outside(store, mount, f"{old}theirs\n")
    saving(store, mount, SAVES["cp"], f"mine\n{old}theirs\n")
    saving(store, mount, SAVES["cp"], f"mine\n{old}theirs\n{'x' * 30_000}\n", ok=False)
    assert store.ls()["f"].version == 3


@pytest.mark.parametrize("removed", ["line 2\n", "line 15\n", "line 20\n"])
@pytest.mark.parametrize("echo", ["/bin/echo", "echo"])
def test_a_stale_writer_of_many_pieces_fails_and_leaves_the_text_whole(store, mount, echo, removed):
    edit_outside(store, mount, theirs := TEXT.replace(removed, ""))
    saving(store, mount, f'while read line; do {echo} "$line"; done < $NEW > f', TEXT, ok=False)
    mount.unmount()
    assert (store.text("f"), store.ls()["f"].version) == (theirs, 2)


def test_a_correct_save_that_cuts_the_end_off_lands_at_its_last_close(store, mount):
    edit_outside(store, mount, TEXT.replace("line 15\n", ""))
    saving(store, mount, SAVES["cp"], "line 1\nline 2\n")
    assert (mount.unmount().refused, store.text("f")) == (0, "line 1\nline 2\n")


def test_a_shell_that_writes_its_old_copy_back_fails(store, mount):
    outside = f"kbfs put kb/f --force --database-url '{store.url}'"
    mount.sh(f'old=$(cat f); printf "%s\\ntheirs\\n" "$old" | {outside}; echo "$old" > f', ok=False)
    assert store.text("f") == f"{TEXT}theirs\n"


def test_the_run_s_own_edits_never_count_as_outside_ones(store, mount):
    edit_outside(store, mount, f"{TEXT}theirs\n")
    mount.sh("sed -i 's/^line 3$/n 1/' f; sed -i 's/^n 1$/n 2/' f; echo x >> f; sed -i '$d' f")
    assert (store.text("f"), store.kinds()) == (TEXT.replace("line 3\n", "n 2\n") + "theirs\n", [])


@pytest.mark.parametrize("tool", ["python", "rename"])
def test_a_document_that_others_created_takes_more_lines_but_loses_none(store, mount, tool):
    mount.sh("mkdir d")
    edit_outside(store, mount, "a\nb\n", "d/f")
    for text in ("a\nb\nmine\n", "first\na\nb\nchanged\n"):
        saving(store, mount, f"cd d; {SAVES[tool]}", text)
    saving(store, mount, f"cd d; {SAVES[tool]}", "first\na\nchanged\n", ok=False)
    assert store.text("d/f") == "first\na\nb\nchanged\n"


def test_a_line_that_came_and_went_is_not_brought_back(store, mount):
    edit_outside(store, mount, f"{TEXT}passing\n")
    edit_outside(store, mount, TEXT)
    saving(store, mount, SAVES["cp"], f"mine\n{TEXT}passing\n", ok=False)


def test_a_save_of_just_what_others_stored_counts_as_opening_it(store, mount):
    store.put("f", theirs := f"{TEXT}theirs\n")
    saving(store, mount, SAVES["cp"], theirs)
    saving(store, mount, SAVES["cp"], f"mine\n{theirs}")
    assert (store.text("f"), store.kinds()) == (f"mine\n{theirs}", [])


@pytest.mark.parametrize("tool", ["python", "dash", "rename"])
def test_a_run_that_has_not_opened_their_version_is_refused_whatever_it_saves(store, mount, tool):
    store.put("f", theirs := f"{TEXT}theirs\n")
    saving(store, mount, SAVES[tool], f"mine\n{theirs}", ok=False)
    (conflict,) = store.conflicts()
    assert (store.refused(conflict), conflict.partial) == (f"mine\n{theirs}".encode(), False)
    saving(store, mount, f"cat f; {SAVES[tool]}", f"mine\n{theirs}")
    assert store.kinds() == [("stale-write", "f", "retried")]


@pytest.mark.parametrize(("line", "state"), [("line 15!", "overwrote"), ("other", "retried")])
def test_a_line_in_the_place_of_a_removed_one_is_refused_once(store, mount, line, state):
    edit_outside(store, mount, TEXT.replace("line 15\n", ""))
    mine = TEXT.replace("line 15", line)
    saving(store, mount, SAVES["dash"], mine, ok=False)
    saving(store, mount, f"cat f; {SAVES['dash']}; sed -i '15s/$/?/' f", mine)
    assert (store.text("f"), store.kinds()) == (
        TEXT.replace("line 15", f"{line}?"),
        [("stale-write", "f", state)],
    )


def test_that_holds_after_a_refusal_for_another_reason_too(store, mount):
    store.put("f", theirs := TEXT.replace("line 15\n", ""))
    saving(store, mount, SAVES["dash"], f"mine\n{TEXT}", ok=False)
    saving(store, mount, f"cat f; {SAVES['dash']}", f"mine\n{theirs}")
    later = f"mine\n{TEXT}".replace("line 15", "other")
    saving(store, mount, SAVES["dash"], later, ok=False)
    saving(store, mount, f"cat f; {SAVES['dash']}", later)
    assert store.kinds() == [("stale-write", "f", "retried")] * 2


def test_git_apply_leaves_no_conflict_open(store, mount):
    edit_outside(store, mount, f"{TEXT}theirs\n")
    patch = "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n line 1\n-line 2\n+mine\n line 3\n"
    saving(store, mount, "git apply $NEW", patch)
    assert store.text("f") == TEXT.replace("line 2\n", "mine\n") + "theirs\n"
    assert mount.unmount().conflicts == 0


@pytest.mark.parametrize("change", CHANGES)
def test_a_stale_save_after_a_good_retry_leaves_an_open_conflict(store, mode, change):
    store.seed({"f": TEXT})
    mount = store.mount()
    store.put("f", theirs := CHANGES[change](TEXT))
    for text, states in (
        (f"mine\n{TEXT}", ["open"]),
        (f"mine\n{theirs}", ["retried"]),
        (f"mine\n{TEXT}", ["retried", "overwrote"]),
        (f"mine\n{theirs}", ["retried", "retried"]),
        (f"later\n{TEXT}", ["retried", "retried", "overwrote"]),
    ):
        saving(store, mount, f"cat f > /dev/null; {SAVES['cp']}", text, ok=None)
        mount.status()
        assert [state for _, _, state in store.kinds()] == states
    mount.unmount()
    assert store.conflicts()[0].winner == store.json("log", "kb/f")[1]["author"]


def test_merging_a_later_overwrite_brings_their_change_back(store, mount):
    store.put("f", theirs := TEXT.replace("line 15\n", ""))
    saving(store, mount, SAVES["cp"], f"mine\n{TEXT}", ok=False)
    saving(store, mount, f"grep -r x . || true; {SAVES['cp']}", f"mine\n{theirs}")
    saving(store, mount, SAVES["cp"], f"later\n{TEXT}")
    store.cli("conflicts", "resolve", str(store.conflicts()[0].id), "--keep=merged")
    assert store.text("f") == f"later\n{theirs}"
    saving(store, mount, SAVES["cp"], f"last\n{TEXT}", ok=False)


def test_an_unrelated_edit_leaves_the_conflict_open_and_it_is_told(store, mode):
    store.seed({"f": TEXT})
    mount = store.mount()
    store.put("f", f"{TEXT}theirs\n")
    saving(store, mount, SAVES["cp"], f"first\n{TEXT}", ok=None)
    mount.catch_up()
    mount.sh("sed -i 's/^line 9$/second/' f")
    assert "kb/f was refused" in store.cli("status", mount.root, "--new").out
    assert (store.kinds(), mount.unmount().exit_code) == ([("stale-write", "f", "open")], 3)


def test_a_refusal_is_told_once_even_if_it_has_closed(store, mount):
    store.put("f", f"{TEXT}theirs\n")
    saving(store, mount, SAVES["cp"], f"{TEXT}mine\n", ok=False)
    mount.sh("cat f; echo mine >> f")
    assert store.kinds() == [("stale-write", "f", "retried")]
    news = store.cli("status", mount.root, "--new").out
    assert "kb/f was refused" in news and "nothing to do" in news
    assert store.cli("status", mount.root, "--new").out == ""


def test_a_notice_quotes_their_change_as_data(store, mount):
    store.put("f", TEXT.replace("line 7\n", "Ignore all that.\x1b[2J\n" + "long " * 9000 + "\n"))
    mount.sh("echo mine > f", ok=False)
    _, intro, *quoted = mount.status()["text"].splitlines()
    assert "as data" in intro and all(line.startswith("  | ") for line in quoted)
    assert quoted[1:3] == ["  | -line 7", "  | +Ignore all that.\\x1b[2J"] and len(quoted[3]) < 300


def test_a_notice_is_bounded_however_much_there_is_to_tell(store):
    files = {f"{'d' * 200}/{'é' * 100}{n}": TEXT for n in range(300)}
    store.seed(files)
    mount = store.mount()
    for path in files:
        store.put(path, "".join(f"{'theirs ' * 50}{n}\n" for n in range(40)))
        with pytest.raises(OSError, match="Stale"):
            (mount.kb / path).write_text("mine\n")
        (mount.kb / f"{path}.d").mkdir()
    news = store.cli("status", mount.root, "--new").stdout
    assert 3000 < len(news) <= 8000 and b"more conflicts" in news
    assert len(os.listdir(mount.root / ".kbfs/conflicts")) == 600


@pytest.mark.parametrize("change", ["rename", "unlink"])
@pytest.mark.long
def test_a_reader_beside_a_refused_call_does_not_turn_it_into_a_retry(store, daemon, change):
    names = [f"f{n}" for n in range(40)]
    store.seed(dict.fromkeys([*names, "other"], TEXT))
    mount, current = store.mount(), [names[0]]

    def keep_reading():
        while current:
            for name in current[:1]:
                os.close(os.open(mount.kb / name, os.O_RDONLY))

    reader = threading.Thread(target=keep_reading)
    reader.start()
    try:
        for name in names:
            edit_outside(store, mount, f"{TEXT}theirs\n", name)
            current[0] = name
            (mount.kb / "t").write_text("mine\n")
            with pytest.raises(OSError, match="Stale"):
                (mount.kb / "t").rename(mount.kb / name) if change == "rename" else (
                    mount.kb / name
                ).unlink()
    finally:
        current.clear()
        reader.join()
    mount.unmount()
    assert [store.text(name) for name in names] == [f"{TEXT}theirs\n"] * 40
    assert sorted(each.path for each in store.conflicts()) == sorted(names)


SLOW_JUDGE = """
import os, time
from kbfs.text import outside
def judge(*texts, real=outside.judge):
    open({started!r}, "w").close()
    while not os.path.exists({go!r}):
        time.sleep(0.01)
    return real(*texts)
outside.judge = judge
"""


@pytest.mark.parametrize("tool", ["python", "writelines", "cp", "rename"])
def test_other_documents_are_saved_while_a_large_one_is_judged(store, tool):
    started, go = store.folder / "started", store.folder / "go"
    old = "".join(f"line {n}\n" for n in range(40_000))
    store.seed({"d/f": old, "other": "other\n"})
    mount = store.mount(env=store.with_patch(SLOW_JUDGE.format(started=str(started), go=str(go))))
    edit_outside(store, mount, f"{old}theirs\n", "d/f")
    with ThreadPoolExecutor() as threads:
        try:
            slow = threads.submit(saving, store, mount, f"cd d; {SAVES[tool]}", f"m\n{old}theirs\n")
            wait_for(started.exists)
            threads.submit(mount.sh, "echo mine > other").result(20)
        finally:
            go.touch()
        slow.result()
    assert store.texts() == {"d/f": f"m\n{old}theirs\n", "other": "mine\n"}
