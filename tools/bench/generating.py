"""Tools that fill scratch, in a mount and in a copy, beside the disk."""

import contextlib
import json
import sys
from collections import defaultdict
from collections.abc import Iterator

from tools.bench.rig import Rig
from tools.bench.table import Row, agree, compare

_PYTHON = ["pytest==8.3.3", "requests==2.32.3", "rich==13.9.4"]
_NODE = {"express": "4.21.1", "lodash": "4.17.21", "typescript": "5.6.3"}
_PROJECT = {
    "pyproject.toml": f"[project]\nname = 'p'\nversion = '1'\ndependencies = {_PYTHON}\n",
    "package.json": json.dumps({"name": "p", "dependencies": _NODE}),
    **{f"test_{n}.py": "import rich.console\ndef test(): assert rich.console\n" for n in range(20)},
}
# The disk would otherwise only link to uv's cache, which no other filesystem can.
_UV = f"uv sync --quiet --link-mode copy --python {sys.executable}"
_NPM = "npm install --silent --ignore-scripts --no-audit --no-fund"
_WORKS = {
    "python -m venv": f"{sys.executable} -m venv venv",
    "uv sync": f"{_UV} --frozen --offline",
    "npm install": f"{_NPM} --offline",
    "pytest": "env -u PYTHONDONTWRITEBYTECODE .venv/bin/python -m pytest -q",
}
_GENERATED = "venv .venv node_modules __pycache__ .pytest_cache"


def scratch(rig: Rig) -> Iterator[Row]:
    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    with rig.scratch() as disk:
        for name, text in _PROJECT.items():
            (disk / name).write_text(text)
        # It makes the lock files, and fills the caches. npm asks for more once it has a lock file.
        rig.sh(f"{_UV} && {_NPM} && rm -r node_modules && {_NPM}", disk)
        base = rig.base(disk, "generating")
        rig.sh(f"rm -rf {_GENERATED}", disk)
        with contextlib.ExitStack() as runs:
            at = runs.enter_context(rig.scratch())
            folders = {
                "disk": disk,
                "a mount": runs.enter_context(rig.folder_of(base)),
                "a copy": runs.enter_context(rig.run(at, base, "--copy")).folder,
            }
            for work, script in _WORKS.items():
                for where, folder in folders.items():
                    times[work, where].append(rig.sh(script, folder)[0])
            made = (rig.sh(f"find {_GENERATED}", each)[1] for each in folders.values())
            agree("what the tools made", *made)
        stored = json.loads(rig.kbfs("ls", base, "--json"))
        agree("what is stored", len(stored), len(_PROJECT) + len(["uv.lock", "package-lock.json"]))
        rig.drop(base)
    for work in _WORKS:
        for where in ("a mount", "a copy"):
            peers = {"the disk": times[work, "disk"]}
            yield compare(f"`{work}` in {where}", times[work, where], peers, None)
