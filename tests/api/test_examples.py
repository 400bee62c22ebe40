"""The Python in the docs runs, and passes a user's strict mypy."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import kbfs

ROOT = Path(__file__).parents[2]
PAGES = ("docs/python.md", "README.md", "docs/agents.md", "docs/events.md")

# With --strict, each comment is an error itself unless mypy finds that mistake.
MISTAKES = """
import kbfs

async def main(store: kbfs.Store, twin: kbfs.AsyncStore) -> None:
    store.write("kb/a", "text")  # type: ignore[arg-type]
    store.read("kb/a").version = 2  # type: ignore[misc]
    await twin.resolve(1, "mine")  # type: ignore[arg-type]
    kbfs.nothing  # type: ignore[attr-defined]
    async with kbfs.mount("ann", "/kb") as run:
        "" + run.notices()  # type: ignore[operator]
    with kbfs.tools("ann") as tools:
        tools.read("kb/a", offset="1")  # type: ignore[arg-type]
"""


def examples():
    text = "".join((ROOT / page).read_text() for page in PAGES)
    found = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert len(found) >= 6
    return found


def test_the_examples_run(store):
    at = store.mount_point()
    for example in examples():
        command = [sys.executable, "-Werror", "-c", example.replace("/tmp/kb", str(at))]
        done = subprocess.run(command, env=store.env, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, ""), example
    assert sorted(store.ls("handbook")) == ["memory/user.md", "notes.md", "schedule.md", "todo.md"]


@pytest.mark.long
def test_the_examples_are_well_typed_and_mistakes_are_not(tmp_path):
    for number, example in enumerate([*examples(), MISTAKES]):
        (tmp_path / f"example{number}.py").write_text(example)
    command = [sys.executable, "-m", "mypy", tmp_path]  # in ROOT, for the cache of `make lint`
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_the_manual_names_every_method():
    manual = (ROOT / "docs/python.md").read_text()
    assert [n for n in dir(kbfs.Store) if n[0] != "_" and f"{n}(" not in manual] == []
