"""Runs git in a folder."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

# Nothing that kbfs asks needs a hook or a file monitor, and a sync writes nothing in a checkout.
_SETTINGS = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "core.splitIndex=false")
_VARIABLES = {"LC_ALL": "C", "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
# Git only warns of rules that it cannot read, and goes on without them. The default global files
# are let pass, as a container's user is often given another's home.
_UNREAD_RULES = re.compile(r"unable to access '(?!.*/\.config/git/\w+').*': Permission denied")


class GitFailed(Exception):
    """Git gave no answer to rely on. The text says why."""


class Answer(NamedTuple):
    """What a git command printed."""

    output: str
    warnings: str

    @property
    def fields(self) -> list[str]:
        """The output of a command that was given `-z`."""
        return self.output.split("\0")[:-1]


def has_repository(folder: Path) -> bool:
    """Whether a folder has a `.git`. A damaged one counts, so that git can say what is wrong."""
    dot_git = folder / ".git"
    if os.path.isdir(dot_git) and os.access(dot_git, os.X_OK):
        return any(os.path.lexists(dot_git / name) for name in ("objects", "index"))
    return os.path.lexists(dot_git)


class Git(NamedTuple):
    """Git, as it would answer someone in that folder."""

    folder: Path
    variables: Mapping[str, str] = {}

    def ask(
        self,
        *arguments: str,
        given: Iterable[str] = (),
        end: str = "\0",
        into: IO[bytes] | None = None,
        source: IO[bytes] | None = None,
        may_find_none: bool = False,
    ) -> Answer:
        """Runs a git command, or raises `GitFailed`. Its input is each item of `given`, then `end`;
        or else the file `source`. `may_find_none` accepts the exit code 1, by which some commands
        say "no match"."""
        # A hook that starts kbfs has set GIT_DIR or GIT_INDEX_FILE, perhaps for another repository.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(("GIT_CONFIG_", "GIT_EXEC_PATH"))
        }
        try:
            done = subprocess.run(
                ["git", *(word for each in _SETTINGS for word in ("-c", each)), *arguments],
                cwd=self.folder,
                env={**inherited, **_VARIABLES, **self.variables},
                stdin=source,
                input=None if source else os.fsencode("".join(each + end for each in given)),
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                check=False,
            )
        except OSError as error:
            raise GitFailed(f"git cannot be run ({error.strerror})") from None
        warnings = os.fsdecode(done.stderr)
        if done.returncode not in (0, int(may_find_none)) or _UNREAD_RULES.search(warnings):
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise GitFailed(f"git failed ({said or f'exit code {done.returncode}'})")
        return Answer(os.fsdecode(done.stdout or b""), warnings)
