"""Runs every command on a copy of the scene, and notes its exit code and its JSON."""

import contextlib
import json
import re
import shlex

from tests.support import tree

# Those that only read come first, so that the ids in their answers are the scene's own.
_LINES = """
base list
base scan kb --deny Initech
agent list
prompt ann --at /kb
ls kb
cat kb/notes/a.md --version 1
cat kb/large
grep needle kb
grep -l needle kb/notes
grep -c needle kb/notes
runs
runs show {run}
runs show {raced}
log kb/notes/a.md
log kb
diff kb/notes/a.md
diff {run}
trash kb
conflicts
conflicts show {stale-write}
conflicts show {stale-write} --refused
holds
holds show {hold}
export kb first --at 1
distill notes.md --repo project --document kb/notes/b.md --dry-run --explain
doctor
db stop
undo {run} --dry-run
base create spare
base set spare --max-delete 10% --retention 1d --deny Globex
import spare first
link cy spare
agent credential cy
agent credential cy --rotate
agent credential cy --revoke
run cy --at at -- sh -c 'echo 1 > spare/made; rm spare/junk'
mount cy at
status at
unmount at
holds dismiss {dismissed}
empty spare --yes
unlink cy spare
put kb/fresh
put kb/notes/b.md --expect 7
mv kb/fresh kb/notes/fresh
rm kb/notes/fresh
restore kb/gone
undo {run}
conflicts resolve {stale-write} --keep merged
holds confirm {hold}
purge kb/secret --yes
gc
recover
conflicts --all
base delete spare --yes
export kb last
check
""".strip().splitlines()

# `completion` prints no JSON. The others each start a server, and have a test of their own.
LEFT_OUT = {"completion", "serve", "db start", "db url"}


def covers(command):
    return any(f"{line} ".startswith(f"{command} ") for line in _LINES)


def take(side, scene):
    for folder in ("at", "project"):
        (side.folder / folder).mkdir()
    (side.folder / "project/parser.py").write_text("def parser(): ...\n")
    (side.folder / "notes.md").write_text("## Parser\n- Fixed the parser\n- Bought milk\n")
    ((raced,),) = side.sql("select run_id from kbfs.holds where id = $1", scene.hold)
    facts = scene.conflicts | {"run": scene.run, "raced": raced, "hold": scene.hold}
    facts["dismissed"] = scene.hold + 1
    answers = {}
    for line in _LINES:
        done = side.cli("--json", *shlex.split(line.format(**facts)), stdin="text\n", code=None)
        answer = json.loads(done.out) if done.out else None
        if line == "mount cy at":
            _prepare_status(side)
        elif line == "status at":
            answer["text"] = ""  # It is prose, unlike the field of that name in other answers.
        elif line.startswith("distill"):
            # Since 0.2, the block has one more line: the hashes of what was added.
            answer["diff"] = re.sub(r"(?m)^(@@|\+<!-- distilled before:).*\n", "", answer["diff"])
        answers[line] = {"exit": done.returncode, "json": answer}
    files = tree(side.folder / "last")
    return answers | {"the documents": {path: repr(data) for path, data in files.items()}}


def _prepare_status(side):
    """Gives the run a conflict, and a journal that its end will hold."""
    base = side.folder / "at/spare"
    side.cli("put", "spare/made", "--force", stdin="outside")
    with contextlib.suppress(OSError):
        (base / "made").write_text("stale")
    side.cli("base", "set", "spare", "--max-delete=0")
    (base / "stale").unlink()
