"""The command, and its question on a real terminal."""

import json
import os
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from kbfs import connect
from kbfs.cli import distill_question
from kbfs.cli.parsing import kbfs
from kbfs.model.errors import KbfsError, Refused
from tests.support import KBFS

NOTES = "## Parser\n- Fixed the parser\n- Sold the parser to \x1b[2JAcme\n- Bought milk\n"
DOUBTFUL = f"""## Monday
- Bumped the version
## Tuesday
- Updated the docs
## Wednesday
- Fixed the login with ghp_{"a1B2c3" * 6}
- Fixed the Acme login
"""


def in_process(repo, *flags, notes=NOTES):
    arguments = ["distill", "-", f"--repo={repo}", *flags]
    return CliRunner().invoke(kbfs, arguments, input=notes, catch_exceptions=False)


def git(repo, *arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
    subprocess.run(command, cwd=repo, check=True, capture_output=True)


def judged(repo, notes, *flags):
    flags = (f"--target={repo}/AGENTS.md", "--dry-run", "--json", *flags)
    return json.loads(in_process(repo, *flags, notes=notes).stdout)


def start(repo, *prefix, **streams):
    command = [*prefix, KBFS, "distill", "-", "--target=AGENTS.md", "--deny=acme"]
    env = os.environ | {"KBFS_HOME": str(repo / "home")}
    return subprocess.Popen(command, cwd=repo, env=env, stdin=subprocess.PIPE, text=True, **streams)


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"\n", 3)])
def test_the_terminal_sees_the_diff_and_answers_while_stdin_and_stdout_are_not_it(
    repo, answer, code
):
    ours, theirs = os.openpty()
    take_terminal = ("sh", "-c", f': < {os.ttyname(theirs)}; exec "$@"', "sh")
    streams = {"stdout": subprocess.DEVNULL, "stderr": theirs, "start_new_session": True}
    with start(repo, *take_terminal, **streams) as process, open(ours, "r+b", 0) as terminal:
        os.close(theirs)
        process.stdin.write(NOTES + "\nyes\n")
        process.stdin.close()
        screen = b""
        while not screen.endswith(b"[y/N] "):
            screen += terminal.read(4096)
        assert b"+- Fixed the parser" in screen and b"deny-list 1, relevance 2" in screen
        assert not (repo / "AGENTS.md").exists()
        terminal.write(answer)
        assert process.wait() == code
    assert (repo / "AGENTS.md").exists() == (code == 0) and not (repo / "home").exists()
    assert code or "### Parser\n\n- Fixed the parser\n\n<!--" in (repo / "AGENTS.md").read_text()


def answered(repo, *answers, typed_early=b""):
    """The exit code, and what the terminal showed before each answer."""
    ours, theirs = os.openpty()
    take_terminal = ("sh", "-c", f': < {os.ttyname(theirs)}; exec "$@"', "sh")
    streams = {"stdout": theirs, "stderr": theirs, "start_new_session": True}
    with start(repo, *take_terminal, **streams) as process, open(ours, "r+b", 0) as terminal:
        os.close(theirs)
        terminal.write(typed_early)
        process.stdin.write(NOTES + DOUBTFUL)
        process.stdin.close()
        screens = []
        for answer in answers:
            screen = b""
            while not screen.endswith(b"[y/N] "):
                screen += terminal.read(4096)
            screens.append(screen.decode())
            terminal.write(f"{answer}\n".encode())
        return process.wait(), screens


def test_doubtful_lines_are_written_only_if_ticked_and_are_asked_about_once(repo):
    code, screens = answered(repo, "4", "all", "2", "y")
    assert code == 0 and "2 [ ] Updated the docs" in screens[0] and "+- Updated" not in screens[0]
    assert "numbers from 1 to 3" in screens[1] and screens[2].count("[x]") == 3
    assert screens[3].count("[x]") == 1 and "+- Updated the docs" in screens[3]
    text = (repo / "AGENTS.md").read_text()
    assert [row for row in text.split("\n") if row[:1] == "-"] == [
        "- Fixed the parser",
        "- Updated the docs",
    ]
    assert "[secret]" in screens[0] and not re.search("ghp_|Acme", "".join(screens) + text)
    flags = (f"--target={repo}/AGENTS.md", "--deny=acme", "--json")
    again = json.loads(in_process(repo, *flags, notes=NOTES + DOUBTFUL).stdout)
    assert (again["doubtful"], again["diff"], len(again["kept"])) == ([], "", 2)
    assert [each["detail"] for each in again["dropped"]].count("you declined it before") == 2
    assert sum(again["counts"].values()) == len(again["dropped"])


@pytest.mark.parametrize(("answers", "code"), [(["y"], 0), (["all", ""], 3)])
def test_a_plain_yes_leaves_doubtful_lines_out_and_a_no_writes_nothing(repo, answers, code):
    assert answered(repo, *answers)[0] == code
    if code:
        assert not (repo / "AGENTS.md").exists()
    else:
        assert (repo / "AGENTS.md").read_text().count("\n- ") == 1


def test_a_yes_that_was_typed_before_the_question_is_no_answer(repo):
    assert answered(repo, "n", typed_early=b"y\n")[0] == 3
    assert not (repo / "AGENTS.md").exists()


def test_with_nobody_to_ask_doubtful_lines_are_listed_and_not_remembered(repo):
    with start(repo, stderr=subprocess.PIPE, start_new_session=True) as process:
        said = process.communicate(DOUBTFUL)[1]
    assert process.returncode == 0 and "2 [ ] Updated the docs" in said
    assert not (repo / "AGENTS.md").exists()
    flags = (f"--target={repo}/AGENTS.md", "--deny=acme", "--dry-run", "--json")
    found = json.loads(in_process(repo, *flags, notes=DOUBTFUL).stdout)
    assert found["kept"] == [] and found["diff"] == ""
    assert [each["place"] for each in found["doubtful"]] == ["stdin:2", "stdin:4", "stdin:6"]
    assert not re.search("ghp|a1b2|acme", str(found["doubtful"]), re.IGNORECASE)


@pytest.mark.parametrize(
    ("answer", "numbers"),
    [("1, 3 5-7", {1, 3, 5, 6, 7}), ("none", set())]
    + [(wrong, None) for wrong in ("0", "8", "3-2", "1-999999999", "1 y", ",", "²")],
)
def test_ticks(answer, numbers):
    assert distill_question.ticks(answer, 7) == numbers


def test_other_checkouts_take_their_lines_and_may_include_this_one(repo):
    other = repo.parent / "lexer"
    other.mkdir()
    for name in ("parser.py", "tokenizer.py"):
        (other / name).touch()
    flags = [f"--target={repo}/AGENTS.md", "--dry-run", "--json"]
    notes = "# 1\n- Moved the parser to tokenizer.py\n# 2\n- Rounded the invoice"
    both = [f"--other-repo={other}", f"--other-repo={repo}"]
    found = json.loads(in_process(repo, *flags, *both, notes=notes).stdout)
    assert found["kept"] == ["Rounded the invoice"]
    assert [each["detail"] for each in found["dropped"]] == [f"it fits {other} better"]
    with pytest.raises(KbfsError, match="nowhere is not a folder"):
        in_process(repo, *flags, f"--other-repo={other}/nowhere")


def test_a_worktree_or_a_fork_takes_no_lines_but_another_part_of_a_monorepo_does(repo, monkeypatch):
    def found(own, other):
        flags = (f"--target={repo}/AGENTS.md", "--dry-run", "--json", f"--other-repo={other}")
        done = in_process(own, *flags, notes="- Fixed parser.py")
        return json.loads(done.stdout)["kept"], "same project" in done.stderr

    git(repo, "init")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "One")
    git(repo, "commit", "--allow-empty", "-m", "Two")
    git(repo, "worktree", "add", "../tree")
    git(repo, "clone", "--depth=1", f"file://{repo}", "../fork")
    git(repo, "-C", "../fork", "commit", "--allow-empty", "-m", "Three")
    git(repo, "init", "../stranger")
    (repo.parent / "stranger/invoice.py").touch()
    monkeypatch.setenv("GIT_DIR", str(repo / ".git"))  # as in a hook
    for name in ("tree", "fork", "stranger"):
        assert found(repo, repo.parent / name) == (["Fixed parser.py"], name != "stranger")
    assert found(repo / "tests", repo / "src") == ([], False)
    with pytest.raises(KbfsError, match="holds the repository itself"):
        found(repo, repo.parent)


def test_with_no_terminal_nothing_is_written(repo):
    with start(repo, stderr=subprocess.PIPE, start_new_session=True) as process:
        said = process.communicate(NOTES + "\ny\n")[1]
    assert process.returncode == 1 and "There is no terminal" in said
    assert not (repo / "AGENTS.md").exists()


def test_a_dry_run_explains_and_writes_nothing(repo):
    (repo / ".distillignore").write_text("acme")
    flags = (f"--target={repo}/AGENTS.md", "--dry-run")
    found = json.loads(in_process(repo, *flags, "--json").stdout)
    assert found["kept"] == ["Fixed the parser"]
    assert [(each["line"], each["reason"]) for each in found["dropped"]] == [
        ("Sold the parser to Acme", "deny-list"),
        ("Bought milk", "relevance"),
    ]
    assert "Acme" not in in_process(repo, *flags).output
    assert "stdin:4: dropped (relevance: " in in_process(repo, *flags, "--explain").stdout
    assert not (repo / "AGENTS.md").exists()


def test_a_changelog_in_the_imperative_takes_a_flag_which_is_offered(repo):
    flags = (f"--target={repo}/AGENTS.md", "--dry-run")
    notes = "- Add a parser\n- Invoice: round it\n- TODO: add a parser\n- I will add a parser"
    assert "--any-tense" in in_process(repo, *flags, notes=notes).stderr
    assert "--any-tense" not in in_process(repo, *flags).stderr
    found = json.loads(in_process(repo, *flags, "--any-tense", "--json", notes=notes).stdout)
    assert found["kept"] == ["Add a parser", "Invoice: round it"]


def test_strict_wants_more_than_one_shared_word(repo):
    flags, notes = (
        (f"--target={repo}/AGENTS.md", "--dry-run"),
        "# 1\n- Tuned the parser for long and odd rows\n# 2\n- Tuned the rate limiter parser",
    )
    for more, kept in (((), 2), (("--strict",), 1)):
        explained = in_process(repo, *flags, *more, "--explain", notes=notes).stdout
        assert explained.count(": kept (") == kept and 'for it: "parser"' in explained


def test_a_term_matches_under_an_ascii_locale(repo):
    term = "Acmé".encode().decode("ascii", "surrogateescape")
    done = in_process(repo, f"--target={repo}/AGENTS.md", "--dry-run", f"--deny={term}")
    assert "deny-list 1" in done.stderr


def test_the_diff_has_its_letters_under_an_ascii_locale(repo):
    ascii = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [KBFS, "distill", "-", "--target=AGENTS.md", "--dry-run"]
    line = "- Corrigi a validação do parser".encode()
    assert line in subprocess.check_output(command, input=line, cwd=repo, env=os.environ | ascii)


def test_wrong_usage(repo):
    assert in_process(repo).exit_code == in_process(repo, "--target=a", "--deny=-").exit_code == 2
    with pytest.raises(KbfsError, match="not a regular file"):
        in_process(repo, f"--target={repo}")


def test_a_document_is_version_checked_and_its_bases_terms_are_denied(store, repo, monkeypatch):
    store.seed({})
    with connect(store.url) as api:
        api.configure_base("kb", deny=["acme"])
    flags = ("--document=kb/memory.md", f"--database-url={store.url}")
    monkeypatch.setattr(distill_question, "approved", lambda review, **_: review)
    in_process(repo, *flags)
    assert "- Fixed the parser\n" in store.text("memory.md")
    monkeypatch.setattr(
        distill_question,
        "approved",
        lambda review, **_: (store.put("memory.md", "Theirs"), review)[1],
    )
    with pytest.raises(Refused):
        in_process(repo, *flags, notes="- Timed the parser")
    assert store.text("memory.md") == "Theirs"


def test_other_commands_load_none_of_it():
    code = "import sys, kbfs.cli.parsing, kbfs.cli.distilling; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "kbfs.cli.distilling" in loaded and not {"kbfs.distill", "markdown_it"} & loaded


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("DB password: hunter2abc9 for parser.py", "[secret] for parser.py"),
        ("**API key:** 9f8e7dZZ6c5b4a39 in parser.py", "[secret] in parser.py"),
        ("**Senha** - `Zx81kq0Pq77a` no parser.py", "`[secret]` no parser.py"),
        ("Password: changed to hunter2abc9 in parser.py", "changed to [secret] in parser.py"),
        ("Senha: troquei para hunter2abc9 no parser.py", "troquei para [secret] no parser.py"),
        ("ana@example.org: fixed parser.py", "fixed parser.py"),
    ],
)
def test_a_lead_in_that_is_left_out_still_marks_a_secret(repo, line, written):
    flags = (f"--target={repo}/AGENTS.md", "--dry-run", "--any-tense", "--json")
    found = json.loads(in_process(repo, *flags, notes=f"- {line}").stdout)
    assert found["kept"] + [each["line"] for each in found["doubtful"]] == [written]


def test_the_ignore_file_holds_in_a_subfolder_a_worktree_and_a_sparse_checkout(repo):
    git(repo, "init")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "One")
    git(repo, "worktree", "add", "../tree")
    (repo / ".distillignore").write_text("Globex")
    (repo.parent / ".distillignore").write_text("parser")  # outside the repository
    notes = "- Fixed parser.py for Globex\n- Timed parser.py"
    for folder in (repo / "src", repo.parent / "tree", repo.parent / "tree/src"):
        assert judged(folder, notes)["kept"] == ["Timed parser.py"]
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Two")
    git(repo, "sparse-checkout", "set", "--no-cone", "/src/")
    for folder in (repo, repo / "src"):
        with pytest.raises(KbfsError, match=r"leaves out .*\.distillignore"):
            judged(folder, notes)


@pytest.mark.parametrize("name", ["notes.md", "notes.md~", "old/notes.txt.bak", "JOURNAL"])
def test_a_copy_of_the_notes_in_the_repository_does_not_speak_for_them(repo, name):
    notes = "- Fixed parser.py\n- Repotted the ficus and pruned the bougainvillea\n"
    (repo / name).parent.mkdir(exist_ok=True)
    (repo / name).write_text(f"# Earlier\n{notes}", newline="\r\n")
    found = judged(repo, notes)
    assert (found["kept"], found["doubtful"]) == (["Fixed parser.py"], [])
