"""The wheel has the whole package, and works away from the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import kbfs

ROOT = Path(__file__).parents[2]

MAIN_JOB = """
mkdir docs at; echo one > docs/a
python -c 'import kbfs, sys; assert kbfs.__file__.startswith(sys.prefix), kbfs.__file__'
kbfs --version
kbfs import kb docs >&2
kbfs link ann kb >&2
kbfs run ann --at at -- sh -c 'echo two >> kb/a; mv kb/a kb/b'
kbfs cat kb/b
"""


def test_the_wheel_has_every_file_and_runs_the_main_job(cluster, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path for path in (ROOT / "kbfs").rglob("*") if "__pycache__" not in path.parts)
    assert packed == {str(path.relative_to(ROOT)) for path in files if path.is_file()}
    scripts = {
        "kbfs/store/sql/migrations/0001_tables.sql",
        "kbfs/store/sql/functions/07_commit.sql",
    }
    assert {"kbfs/py.typed", *scripts} <= packed

    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home, "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", "--no-index", "--no-deps", wheel], check=True)
    # This lends it the dependencies, pyfuse3 ready compiled, but not the editable kbfs.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
    env = {
        "PATH": f"{home / 'bin'}:{os.defpath}",
        "KBFS_HOME": str(tmp_path / "home"),
        "KBFS_DATABASE_URL": cluster.url_of(cluster.new_database("template1")),
    }
    said = subprocess.check_output(["sh", "-ec", MAIN_JOB], cwd=tmp_path, env=env, text=True)
    assert said == f"kbfs, version {kbfs.__version__}\none\ntwo\n"
