"""Runs every command of 0.2.0 on a copy of its scene, and prints their exit codes and JSON.

Each command runs in a fork of this process, which spares it Python's start and most imports.
"""

import json
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import kbfs

# A line that starts with "!" is for the shell. Commands that stay or print no JSON are left out.
LINES = """
base list
base scan kb --deny Initech
agent list
member list
prompt ann --at /kb
ls kb
cat kb/notes/a.md --version 1
cat kb/large
grep needle kb
grep -l needle kb/notes
grep -c needle kb/notes
search needle kb
runs
runs show {run}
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
proposals
proposals show 1
proposals approve 1
proposals reject 2 --reason no
export kb first --at 1
! mkdir at project; echo 'def parser(): ...' > project/parser.py
! printf '## Parser\\n- Fixed the parser\\n- Bought milk\\n' > notes.md
distill notes.md --repo project --document kb/notes/b.md --dry-run --explain
doctor
undo {run} --dry-run
base create spare
base set spare --max-delete 10% --retention 1d --deny Globex
import spare first
import synced first --sync
index spare
member add jo spare --role viewer
member remove jo spare
link di spare
agent credential di
agent credential di --revoke
run di --at at -- sh -c 'echo 1 > spare/made; rm spare/junk'
mount di at
checkpoint at
put spare/made --force
base set spare --max-delete 0
! echo stale > at/spare/made; rm at/spare/stale
status at
unmount at
holds dismiss {next_hold}
empty spare --yes
unlink di spare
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
db stop
check
""".strip().splitlines()


def run(arguments):
    with tempfile.TemporaryFile() as output:
        if (child := os.fork()) == 0:
            os.dup2(output.fileno(), 1)
            os.dup2(os.open("input", os.O_RDONLY), 0)
            sys.argv = ["kbfs", "--json", *arguments]
            try:
                runpy.run_module("kbfs", run_name="__main__")
            except SystemExit as done:
                os._exit(done.code or 0)
            finally:
                os._exit(99)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        return {"exit": code, "json": json.loads(output.read() or "null")}


for name in kbfs.__all__:
    getattr(kbfs, name)
Path("input").write_text("text\n")
facts, answers = json.loads(sys.argv[1]), {}
for line in LINES:
    if line.startswith("!"):
        subprocess.run(line[1:], shell=True, check=False)
    else:
        answers[line] = run(shlex.split(line.format(**facts)))
print(json.dumps(answers))
