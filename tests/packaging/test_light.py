"""The light set of requirements, installed for real."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

from kbfs.cli import libraries
from tests.extraction import files

ROOT = Path(__file__).parents[2]
LIGHT = ROOT / "tools/requirements-light.txt"

TURN = """
kbfs run ann --at "$0" --copy --live -- sh -ec 'echo two >> kb/a; mv kb/a kb/b; kbfs grep two kb'
kbfs runs
"""
FROM_PYTHON = """
import sys, kbfs
for name in kbfs.__all__:
    getattr(kbfs, name)
try:
    kbfs.mount("ann", sys.argv[1]).__enter__()
except kbfs.KbfsError as error:
    print(error)
"""


def test_the_locks_agree_and_name_no_host():
    full = (ROOT / "tools/requirements.txt").read_text()
    assert set(LIGHT.read_text().split()) <= set(full.split())
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/]+)?", line) for line in full.splitlines())


def test_the_server_s_image_adds_what_serve_asks_for():
    asked = sorted(libraries._NEEDED["serve"].values())  # noqa: SLF001
    words = (ROOT / "tools/Dockerfile").read_text().split()
    assert asked and set(asked) <= set(words)


def test_the_light_set_needs_no_compiler_and_runs_a_turn(store, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home, "--disable-pip-version-check", "install"]
    wanted = ["--requirement", LIGHT, *tmp_path.glob("*.whl")]
    subprocess.run([*pip, "--quiet", "--only-binary=:all:", "--no-deps", *wanted], check=True)
    size = sum(path.lstat().st_size for path in (home / "lib").rglob("*"))
    assert size < 63_000_000

    def run(*command, code=0):
        env = store.env | {"PATH": f"{home / 'bin'}:{os.defpath}"}
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    store.seed({"a": "one\n"})
    assert "b:2:two" in run("sh", "-ec", TURN, store.mount_point())
    assert store.texts() == {"b": "one\ntwo\n"}
    assert "hypercorn jinja2" in run("kbfs", "serve", code=1)
    store.seed({"a.pdf": files.pdf("Read elsewhere")}, "papers", agents=())
    assert "not been read yet" in run("kbfs", "cat", "--text", "papers/a.pdf", code=1)
    assert "light install" in run("kbfs", "extract", "papers", code=1)
    store.cli("extract", "papers")
    assert "[page 1] Read elsewhere" in run("kbfs", "grep", "elsewhere", "papers")
    assert "pip install mcp" in run("kbfs", "mcp", "ann", code=1)
    assert "pip install lemminflect" in run("kbfs", "distill", "-", "--target", "t", code=1)
    assert "pip install pyfuse3" in run("kbfs", "mount", "ann", store.mount_point(), code=1)
    assert "pip install pyfuse3" in run("kbfs", "doctor", code=1)
    said = run("python", "-c", FROM_PYTHON, store.mount_point())
    assert "pip install pyfuse3" in said and "copy=True" in said

    store.mv("b", "a")
    store.go_remote(agent="ann")
    del store.env["KBFS_DATABASE_URL"]
    assert "b:3:two" in run("sh", "-ec", TURN, store.mount_point())
    assert store.texts() == {"b": "one\ntwo\ntwo\n"}
