"""Writes commits for `git fast-import`, which runs no hook and heeds no ignore rule."""

import re
from datetime import datetime
from typing import IO, NamedTuple

from kbfs.model.phrases import count, printable, shortened
from kbfs.sync.to_git.applying import Edits
from kbfs.sync.to_git.marks import Mark, trailers
from kbfs.sync.to_git.repository import Repository
from kbfs.text.diffs import quoted

_BRANCH = "refs/kbfs/export"  # the stream ends by dropping it
_EMAIL = re.compile(r"[\w.+-]+@[\w.-]+")


class Credit(NamedTuple):
    """Whose work a commit is."""

    author: str
    at: datetime
    run: str | None = None


class Stream:
    """Appends commits to the spool, each on top of the one before."""

    def __init__(self, repository: Repository, spool: IO[bytes]) -> None:
        self.commits = 0
        self.paths: set[str] = set()  # that the commits change
        self._repository, self._spool = repository, spool
        # Without these, git would make up an identity from the machine's name, or fail.
        named = "config", "--default"
        name = repository.git.ask(*named, "kbfs", "user.name").output
        email = repository.git.ask(*named, "kbfs@kbfs.invalid", "user.email").output
        self._committer = _identity(name, email, datetime.now().astimezone())

    def commit(self, edits: Edits, credit: Credit, mark: Mark, subject: str | None = None) -> None:
        if not edits:
            return
        repository = self._repository
        run = f"Kbfs-Run: {credit.run}\n" if credit.run else ""
        marked = trailers(mark, repository.root, repository.prefix)
        message = f"{subject or _subject(edits)}\n\n{run}{marked}\n"
        self.commits += 1
        self.paths |= edits.keys()
        rows = [
            f"commit {_BRANCH}\nmark :{self.commits}",
            f"author {_identity(credit.author, _email_of(credit.author), credit.at)}",
            f"committer {self._committer}\ndata {len(message.encode())}\n{message}",
        ]
        if self.commits == 1 and repository.head:
            rows.append(f"from {repository.head}")
        # A file may take the path of a folder whose last file goes.
        for path, file in sorted(edits.items(), key=lambda edit: edit[1] is not None):
            name = quoted(repository.prefix + path)
            rows.append(f"M {file.mode} {file.blob} {name}" if file else f"D {name}")
        self._spool.write("\n".join([*rows, "\n"]).encode(errors="surrogateescape"))

    def finish(self) -> str:
        """Has git store the commits, and gives the last. No branch has them yet."""
        self._spool.write(f"get-mark :{self.commits}\nreset {_BRANCH}\n\ndone\n".encode())
        self._spool.seek(0)
        importing = "fast-import", "--quiet", "--done"
        return self._repository.git.ask(*importing, source=self._spool).output.strip()


def _subject(edits: Edits) -> str:
    verb = "Update" if any(edits.values()) else "Delete"
    what = shortened(printable(next(iter(edits))), 64) if len(edits) == 1 else None
    return f"{verb} {what or count(len(edits), 'file')}"


def _email_of(author: str) -> str:
    """An author has only a name. An approval's is the agent's, and then the approver's."""
    name = author.partition(" (")[0]
    local = re.sub(r"[^\w.+-]+", "-", name).strip("-.") or "unknown"
    return name if _EMAIL.fullmatch(name) else f"{local}@kbfs.invalid"


def _identity(name: str, email: str, at: datetime) -> str:
    name, email = (re.sub("[<>]", "", printable(each.strip())) for each in (name, email))
    return f"{name.strip() or 'unknown'} <{email}> {int(at.timestamp())} {at:%z}"
