"""Runs Node, and the programs of `package.json`, which `tools/setup.sh --tests` installs."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
_MODULES = HERE / "node_modules"


def command(program: str, *arguments: object) -> list[str]:
    """The command line of `node`, or of a package's program, such as `tsc`."""
    assert _MODULES.is_dir(), "The Node packages are missing; run `tools/setup.sh --tests`."
    path = program if program == "node" else _MODULES / ".bin" / program
    return [str(word) for word in (path, *arguments)]


def run(program: str, *arguments: object, cwd: Path = HERE, **variables: str) -> str:
    """What the program prints. The test fails, with all of its output, if the program does."""
    done = subprocess.run(
        command(program, *arguments),
        cwd=cwd,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=150,
        check=False,
    )
    assert done.returncode == 0, f"{program} exited {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def project_in(folder: Path) -> Path:
    """Makes the folder a project of ES modules that can import the packages, and returns it."""
    (folder / "node_modules").symlink_to(_MODULES)
    (folder / "package.json").write_text('{"type": "module"}\n')
    return folder
