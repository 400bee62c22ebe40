"""Installs a commit of kbfs from git history, for the compatibility tests and the benchmarks."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import NamedTuple

from tools.stamps import install_once

# The commit of each release, the oldest first. A store of any of them must open in this checkout.
RELEASES = {
    "0.1.0": "cefcd1ce7a61188a8b140bd42d95977d9acef123",
    "0.2.0": "dcc1ab78c10513abaeb7beb5d2fb20dae9f6b2a9",
}
NEWEST = list(RELEASES)[-1]

ROOT = Path(__file__).resolve().parents[1]
_WHERE = "import kbfs; print(kbfs.__file__)"


class Installed(NamedTuple):
    """A commit's files, and a virtual environment in which its kbfs is installed."""

    commit: str
    source: Path
    environment: Path

    @property
    def python(self) -> Path:
        return self.environment / "bin/python"

    @property
    def command(self) -> Path:
        return self.environment / "bin/kbfs"


def install(revision: str = NEWEST) -> Installed:
    """Installs a release or a commit under `.releases/`, unless it is there already."""
    commit = _resolve(RELEASES.get(revision, revision))
    folder = ROOT / ".releases" / commit[:12]
    installed = Installed(commit, folder / "source", folder / "venv")
    # It borrows this environment's libraries, so it is stale once those have moved or changed.
    libraries = Path(sysconfig.get_path("purelib"))
    versions = sorted(each.name for each in libraries.glob("*.dist-info"))

    def unpack_and_build() -> None:
        _unpack(installed)
        _build(installed, libraries)

    install_once(folder, f"{libraries} {versions}", unpack_and_build)
    _check(installed)
    return installed


def _resolve(revision: str) -> str:
    ask = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"]
    found = subprocess.run(ask, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if found.returncode:
        raise SystemExit(
            f"Commit {revision} is not in this checkout's git history; use a full clone, or run "
            "`git fetch --unshallow`."
        )
    return found.stdout.strip()


def _unpack(installed: Installed) -> None:
    installed.source.mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", installed.commit], cwd=ROOT)
    subprocess.run(["tar", "-x"], cwd=installed.source, input=archive, check=True)


def _build(installed: Installed, libraries: Path) -> None:
    """Shares each library that has the commit's locked version, and installs the others."""
    venv.create(installed.environment, symlinks=True)
    (own,) = installed.environment.glob("lib/python*/site-packages")
    # Python puts this folder after the environment's own, and reads no .pth file in it. So the
    # editable install of the checkout stays out of sight.
    (own / "shared.pth").write_text(f"{libraries}\n")
    pip = [installed.python, "-I", "-m", "pip", "install", "--quiet", "--quiet"]
    options = ["--disable-pip-version-check", "--no-build-isolation"]
    locked = ["--constraint", "tools/requirements.txt"]
    subprocess.run([*map(str, pip), *options, *locked, "."], cwd=installed.source, check=True)


def _check(installed: Installed) -> None:
    """Asks as the daemon is started, since a PYTHONPATH could lead both to other code."""
    found = subprocess.check_output([installed.python, "-P", "-c", _WHERE], text=True).strip()
    if not Path(found).is_relative_to(installed.environment):
        raise SystemExit(f"Commit {installed.commit} would run {found}; unset PYTHONPATH.")


if __name__ == "__main__":
    for each in sys.argv[1:] or RELEASES:
        print(install(each).command)
