"""`kbfs grep` beside `grep -rnE` on the same texts."""

import contextlib
import os
import pty
import random
import select
import signal
import subprocess

import pytest

from kbfs.model.nodes import CHUNK_SIZE
from tests.support import KBFS, as_bytes, is_gone, wait_for

# These are stored so, and grep is given them as they are shown.
SPELT_OTHERWISE = {
    "d/e/crlf.md": "\ufeffneedle\r\nhay\r\n",
    "d/latin1.txt": b"needle before\ncaf\xe9 needle\nneedle after\n",
}
FILES = {
    "plain.md": "one needle\ntwo Needles\n\nno end of line, needle",
    "d/accents.md": "café\nCAFÉ crème\ncafe\n\u017fecret\n",
    "d/e/crlf.md": "needle\nhay\n",
    "d/latin1.txt": "needle before\ncafé needle\nneedle after\n",
    "binary": b"\0\xffneedle\0needle\n",
    "empty": "",
    "odd: name": "100% a_b \\ needle.\n",
    "edge": "x\n" * (CHUNK_SIZE // 2 - 2) + "a straddle\n" + "y\n" * 10,
} | {f"many/{n}/note": f"note {n}\n" for n in range(150)}
SEARCHES = [
    ("needle",),
    ("-i", "NEEDLE"),
    ("-w", "-i", "needle"),
    ("-l", "needle"),
    ("-c", "needle"),
    ("-i", "café|secret"),
    ("caf.$",),
    ("^(needle|hay)$",),
    ("straddle",),
    ("-F", "% a_b \\"),
    (r"\<[[:digit:]]{3}\>",),
    (r"(e)\1",),
    ("^$",),
    ("absent",),
    ("-e", "hay", "-e", "^two"),
    ("-C1", "-e", "two", "-e", "note 7$"),
    ("-A", "2", "-B1", "straddle|^one"),
    ("-m1", "-i", "needle", "--include=*.md", "--exclude", "crlf*"),
    ("-c", "-m", "2", "-I", "--exclude-dir=many/", "."),
    ("-oh", "note 1[0-9]"),
    ("-vx", "--include", "plain.md", "one needle"),
    ("-l", "needle", "--exclude=*", "--include=*.md", "--exclude=p*"),
    ("-l", "needle", "--exclude=*.md", "--include=c*"),
    ("-l", "needle", "--include=[^p]*.md", "--include=*[[:digit:]].tx\\t"),
    ("-P", r"(?<=note )\d{3}\b"),
    ("-Pwio", r"NEEDLE\w?"),
    ("ne.*?le",),
    ("-L", "note"),
    ("-q", "needle"),
    ("-Hs", "--color=never", "--line-number", "hay"),
]


def greps(folder, *args):
    done = subprocess.run(
        ["grep", "-rn", *([] if args[0].startswith(("-F", "-P")) else ["-E"]), *args],
        cwd=folder,
        env={"LC_ALL": "C.UTF-8"},
        capture_output=True,
        check=False,
    )
    return outcome(done, b"grep: ")


def outcome(done, prefix=b""):
    binary = sorted(line.removeprefix(prefix) for line in done.stderr.splitlines())
    return done.returncode, sorted(done.stdout.split(b"\n")), binary


@pytest.mark.parametrize("indexed", [False, True])
def test_it_gives_the_matches_of_grep(store, tmp_path, indexed):
    source = tmp_path / "source"
    for path, data in FILES.items():
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).write_bytes(as_bytes(data))
    (source / "needle").symlink_to("needle")
    store.cli("import", "kb", source)
    for path, data in SPELT_OTHERWISE.items():
        store.cli("put", f"kb/{path}", "--force", stdin=as_bytes(data))
    if indexed:
        store.cli("index", "kb")
    for args in SEARCHES:
        assert outcome(store.cli("grep", *args, "kb", code=None)) == greps(source, *args), args
    assert outcome(store.cli("grep", "needle", "kb/d")) == greps(source, "needle", "d")
    assert "is a symlink" in store.cli("grep", "x", "kb/needle", code=1).err
    assert store.json("grep", "two", "kb/plain.md") == [
        {"path": "plain.md", "line": 2, "text": "two Needles"}
    ]


def test_it_takes_several_places_and_finds_wide_text(store):
    store.seed({"d/f": "a\nneedle\n", "e/wide": "x\nnaïve needle\n".encode("utf-16")})
    store.seed({"g": "needle\n".encode("utf-32")}, "other")
    assert (
        store.cli("grep", "needle", "kb/d", "kb/e").out == "d/f:2:needle\ne/wide:2:naïve needle\n"
    )
    assert store.cli("grep", "-l", "needle", "kb/d", "other").out == "kb/d/f\nother/g\n"
    assert store.json("grep", "-B1", "needle", "kb/d") == [
        {"path": "d/f", "line": 1, "text": "a", "context": True},
        {"path": "d/f", "line": 2, "text": "needle"},
    ]
    assert store.cli("grep", "-l", "needle", "kb/none", "kb/d", code=1).out == "d/f\n"
    assert "Name a place" in store.cli("grep", "needle", code=2).err
    mount = store.mount()
    assert mount.sh("cd d; kbfs grep -l needle") == mount.sh("kbfs grep -l needle d/") == "d/f\n"
    for place in ("", "."):
        assert mount.sh(f"cd ..; kbfs grep -l needle {place}") == "kb/d/f\nkb/e/wide\nother/g\n"
    assert mount.sh("mkdir other; echo needle > other/x; kbfs grep -l needle other") == "other/x\n"


@pytest.mark.parametrize("indexed", [False, True])
def test_inside_a_run_it_sees_the_run_s_view_with_no_credential(store, indexed):
    store.seed({p: f"needle {p}\n" for p in ("gone", "a", "b", "open", "d/x", "d/e/y", "out/z")})
    if indexed:
        store.cli("index", "kb")
    mount = store.mount()
    mount.sh("printf 'nee' > log; printf 'dle\\n' >> log; rm gone; mv a b; mv d/e top")
    mount.sh("mkdir d/new; mv out d/new/in; echo needle > .n.swp")
    environment = {"KBFS_DATABASE_URL": "postgresql://@/none?host=/nonexistent"}
    with (mount.kb / "open").open("wb", buffering=0) as unsaved:
        unsaved.write(b"unsaved needle\n")
        for ref, *folder in (("kb",), ("kb/d", "d"), ("./kb/top", "top"), (mount.kb,)):
            done = store.cli("grep", "needle", ref, cwd=mount.root, env=environment)
            assert outcome(done) == greps(mount.kb, "needle", *folder)
    for ref in ("kb/gone", "other"):
        assert "There is no" in store.cli("grep", "x", ref, cwd=mount.root, code=1).err
    assert "BASE" in store.cli("grep", "x", "..", cwd=mount.root, code=2).err


def test_it_moves_no_basis_and_writes_nothing(store):
    store.seed({"f": "old\n"})
    mount = store.mount("ann", "--trust-reads")
    store.put("f", "theirs\n")
    before = store.rows()
    assert (mount.sh("kbfs grep theirs kb"), store.rows()) == ("f:1:theirs\n", before)
    mount.sh("echo mine > f", ok=False)


def test_a_bad_or_runaway_pattern_is_told_and_stopped(store):
    store.seed({"f": "".join(random.Random(0).choices("ab", k=3000)) + "c\n"})
    assert "Unmatched" in store.cli("grep", "(", "kb", code=2).err
    runaway = r"^(.*)(.*)(.*)(.*)(.*)\5\4\3\2\1$"
    assert "not complete" in store.cli("grep", "--timeout", "0.5", runaway, "kb", code=1).err


def test_a_match_cannot_drive_a_terminal(store):
    store.seed({"\x1b]0;f": "\x1b[2Jneedle\n"})
    terminal, other_end = pty.openpty()
    subprocess.run([KBFS, "grep", "needle", "kb"], stdout=other_end, env=store.env, check=True)
    assert os.read(terminal, 1000) == b"\\x1b]0;f:1:\\x1b[2Jneedle\r\n"
    os.close(terminal)
    os.close(other_end)


def _processes_in(group):
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(pid) == group:
                yield pid


def test_a_terminal_shows_a_match_while_the_search_goes_on_until_it_is_interrupted(store):
    endless = "".join(random.Random(0).choices("ab", k=3000)) + "c\n"
    store.seed({"first": "\n", "second": endless})
    terminal, other_end = pty.openpty()
    arguments = [KBFS, "grep", "-l", "--timeout=999", r"^(.*)(.*)(.*)(.*)(.*)\5\4\3\2\1$", "kb"]
    with subprocess.Popen(arguments, stdout=other_end, env=store.env, process_group=0) as process:
        try:
            assert select.select([terminal], [], [], 60)[0]
            assert os.read(terminal, 1000) == b"first\r\n"
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    wait_for(lambda: all(map(is_gone, _processes_in(process.pid))))
    os.close(terminal)
    os.close(other_end)
