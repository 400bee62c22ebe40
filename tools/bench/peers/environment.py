"""Installs the peers under `.peers/`, each from its makers' own package.

qmd needs Node 22 and basic-memory needs Python 3.12, so both of those come from conda-forge.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools.release import ROOT
from tools.stamps import install_once

_RUNTIMES = ("nodejs=22.22.3", "python=3.12.15", "pip")
_FROM_PYPI = ("agentfs-sdk==0.6.4", "basic-memory==0.24.1", "tantivy==0.27.0")
_FROM_NPM = ("@tobilu/qmd@2.8.3",)
_FOLDER = ROOT / ".peers"
BIN = _FOLDER / "bin"
QMD = _FOLDER / "node_modules/@tobilu/qmd"
HOSTS = Path(__file__).parent


def install() -> None:
    """Installs them, unless they are there already."""
    install_once(_FOLDER, f"{_RUNTIMES} {_FROM_PYPI} {_FROM_NPM}", _install)


def _install() -> None:
    if not shutil.which("micromamba"):
        raise FileNotFoundError("The peers need Node and Python from conda-forge; get micromamba.")
    print(f"Installing the peers in {_FOLDER}", file=sys.stderr)
    conda = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "-c", "conda-forge"]
    pip = [f"{BIN}/python", "-I", "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
    npm = [f"{BIN}/npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]
    for command in (
        [*conda, "--prefix", str(_FOLDER), *_RUNTIMES],
        [*pip, *_FROM_PYPI],
        [*npm, "--prefix", str(_FOLDER), *_FROM_NPM],
    ):
        path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
        subprocess.run(command, env=os.environ | path, stdout=sys.stderr, check=True)


def variables(home: Path) -> dict[str, str]:
    """All that a peer gets. It has none of the user's settings, and keeps its state in `home`."""
    return {"PATH": f"{BIN}:{os.defpath}", "HOME": str(home), "LC_ALL": "C.UTF-8"}
