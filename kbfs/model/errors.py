"""Every failure that kbfs expects, with the errno and the exit code to answer with, and the next
steps that one may advise."""

import errno as codes
import os
from enum import Enum
from typing import Any, Self


class Remedy(Enum):
    """A next step, in the words of the command line and of the Python API. The page has buttons
    for these, and shows only an error's cause."""

    def __init__(self, in_shell: str, in_python: str) -> None:
        self.in_shell = in_shell
        self.in_python = in_python

    LIST_BASES = "`kbfs base list` shows those that exist", "bases() lists them"
    LIST_LINKS = "`kbfs agent list` shows links", "links() lists the links"
    LIST_DOCUMENTS = "`kbfs ls {base}` shows what there is", "documents() lists what there is"
    LIST_TRASH = "`kbfs trash {base}` lists it", "trash() lists it"
    LIST_SNAPSHOTS = "`kbfs snapshot list {base}` lists them", "snapshots() lists them"
    UNPIN = "unpin that with `kbfs link AGENT BASE --unpin`", "link() it with unpin=True first"
    LIST_RUNS = "`kbfs runs` lists them", "runs() lists them"
    LIST_CONFLICTS = "`kbfs conflicts --all` lists them", "conflicts() lists them"
    LIST_HOLDS = "`kbfs holds` lists the open ones", "holds() lists the open ones"
    LIST_PROPOSALS = "`kbfs proposals --all` lists them", "proposals() lists them"
    SHOW_PROPOSAL = "look at `kbfs proposals show {id}`", "look at proposal_details({id})"
    FORCE_APPROVAL = "add --force if that is meant", "pass force=True if that is meant"
    SHOW_RUN = "`kbfs runs show` names its bases", "run_info() names its bases"
    SHOW_CONFLICT = "`kbfs conflicts show {id}` has both sides", "conflict_diffs() has both sides"
    CREATE_AGENT = "create it with `kbfs link {agent} BASE`", "create it with link()"
    LINK = "give it one with `kbfs link {agent} BASE`", "give it one with link()"
    ALIAS = "link one of them with `--as NAME`", "link one of them with another folder="
    CHECK = "run `kbfs check`", "call check()"
    RECOVER = "unmount it, or run `kbfs recover` if it died", "end it, or recover() it if it died"
    RAISE_MAX_SIZE = "raise that with `kbfs base set --max-size`", "raise the base's max_size"
    RAISE_QUOTA = (
        "the store's owner can raise that with `kbfs base set --quota`, or erase history with "
        "`kbfs purge` or `kbfs gc`",
        "the store's owner can raise the base's quota, or erase history with purge() or gc()",
    )
    RAISE_RUN_QUOTA = (
        "go on in a new run, or have its owner raise that with `kbfs base set --run-quota`",
        "go on in a new run, or have its owner raise the base's run_quota",
    )
    RAISE_TIMEOUT = "simplify the pattern, or raise --timeout", "simplify it, or raise timeout"
    FIXED = "mend it, or add -F", "mend it, or pass fixed=True"
    PERL = "add -P for Perl's syntax, or -F", "pass perl=True for Perl's syntax, or fixed=True"
    EMPTY = "ask the base's owner, or use `kbfs empty`", "ask the base's owner, or use empty()"
    CHECK_FOLDER = "check the folder, or use `kbfs empty`", "check the folder, or use empty()"
    MEND_GIT = (
        "mend that, or add --no-git to do without git's rules",
        "mend that, or pass git=False to do without git's rules",
    )
    NAME_A_PATH = "name a path in it, or use `kbfs empty`", "name a path in it, or use empty()"
    COPY_AND_REMOVE = "use `kbfs cat`, `put` and `rm`", "use read(), write() and remove()"
    RECURSE = "add -r to delete all that is in it", "pass recursive=True to delete all of it"
    FORCE = "replace it with `--force`, or choose another name", "replace it with force=True"
    EXPECT = "look at it, then add `--expect {version}`", "look at it, then pass expect={version}"
    EXPECT_OR_FORCE = (
        "replace it with `--expect {version}` or `--force`",
        "replace it with expect={version} or force=True",
    )
    PUT_REFUSED = "store the refused bytes with `kbfs put`", "store the refused bytes with write()"
    READ_REFUSED = (
        "read them with `kbfs conflicts show {id} --refused`, and add --force to use them",
        "read them with conflict_bytes({id}), and pass force=True to use them",
    )
    MEND_CLASH = (
        "mend the marked text, store it with `kbfs put --expect {version}`, and resolve with "
        "`--keep stored`",
        'mend the marked text, write() it with expect={version}, and resolve with keep="stored"',
    )
    PICK_VERSION = (
        "add --version N for an older version, or --id for another document of the trash",
        "pass version=N for an older version, or id=ID for another document of the trash",
    )
    GIVE_RULES = "add --deny TERM or --block-secrets", "pass deny or block_secrets"
    USE_A_COPY = "or add `--copy`, which needs no FUSE", "or pass copy=True, which needs no FUSE"
    KEEP_COPY = "add --copy, or give an empty folder", "pass copy=True, or give an empty folder"
    DROP_UID = "drop --uid, or use sudo", "drop uid, or use sudo"
    DROP_TRUST_READS = "drop --trust-reads", "drop trust_reads"


class KbfsError(Exception):
    """A failure, as one sentence with its cause and the next step.

    Where that step depends on the front end, it is a `remedy`, and `cause` is the sentence without
    it. The exception's own text is worded for Python, and `for_shell` for the command line.
    """

    errno = codes.EIO
    exit_code = 1

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        self.cause = self.for_shell = message
        self.remedy: Remedy | None = None
        self.details: dict[str, object] = {}  # the values that the remedy's words name

    def advising(self, remedy: Remedy, **details: object) -> Self:
        """Adds a remedy to an error that was made with its cause alone."""
        cause, self.remedy, self.details = self.cause.removesuffix("."), remedy, details
        self.for_shell = f"{cause}; {remedy.in_shell.format(**details)}."
        self.args = (f"{cause}; {remedy.in_python.format(**details)}.",)
        return self

    def reworded(self, text: str) -> Self:
        """Gives the error another text, for a front end that has only that to show."""
        self.args, self.for_shell = (text,), text
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets the error leave a process pool, whatever arguments its class takes."""
        return _rebuild, (type(self), self.args), self.__dict__


def _rebuild(kind: type[KbfsError], args: tuple[object, ...]) -> KbfsError:
    """Makes an error that has come from another process. The caller fills in its fields."""
    return kind.__new__(kind, *args)


def as_message(error: KbfsError) -> dict[str, Any]:
    """An error as plain values, from which `from_message` makes it again in another process."""
    fields = vars(error) | {"remedy": error.remedy and error.remedy.name}
    return {"error": str(error), "kind": type(error).__name__, "fields": fields}


def from_message(message: dict[str, Any]) -> KbfsError:
    error = _rebuild(globals().get(message["kind"], KbfsError), (message["error"],))
    remedy = message["fields"]["remedy"]
    vars(error).update(message["fields"], remedy=remedy and Remedy[remedy])
    return error


class Errno(KbfsError):
    """What a local folder would answer too, such as EEXIST."""

    def __init__(self, errno: int, message: str | None = None) -> None:
        super().__init__(message or os.strerror(errno))
        self.errno = errno


class Invalid(Errno, ValueError):
    """An argument that could never be right."""

    def __init__(self, message: str, errno: int = codes.EINVAL) -> None:
        super().__init__(errno, message)


class Unknown(KbfsError):
    """No such base, agent, path, conflict or hold."""


class Unavailable(KbfsError):
    """The store did not answer. A change that was under way may or may not have landed."""


class Changed(KbfsError):
    """The store is not as a plan expected, and nothing was changed: look again and replan."""


class Denied(KbfsError):
    """The credential or the link does not allow it."""

    errno = codes.EACCES


class OutOfScope(Denied):
    """It is outside the folders that the link lets its agent write."""

    errno = codes.EROFS


class Blocked(KbfsError):
    """The base's rules refuse it, and nothing of it was stored. `line` is None for a name."""

    errno = codes.EACCES
    exit_code = 3

    def __init__(self, rule: str, line: int | None, path: str | None = None) -> None:
        self.rule = rule
        self.line = line
        self.reason = f"{'its name' if line is None else f'line {line:,}'} has {rule}"
        super().__init__(
            f"The base's rules refuse {path or 'that'}: {self.reason}; store it without that, or "
            "ask the base's owner."
        )


class TooLarge(KbfsError):
    """The document would pass its base's limit."""

    errno = codes.EFBIG


class OverQuota(KbfsError):
    """The base's quota, or that of one run, has no room for it."""

    errno = codes.EDQUOT


class Held(KbfsError):
    """The change takes deletions that listing safety holds."""

    errno = codes.EBUSY
    exit_code = 3


class Refused(KbfsError):
    """The version check failed. `conflict` is the one that keeps the refused bytes, if one does.
    `version` is the stored one if that was the obstacle, and 0 if there is no document."""

    errno = codes.ESTALE
    exit_code = 3

    def __init__(
        self, message: str, conflict: int | None = None, version: int | None = None
    ) -> None:
        super().__init__(message)
        self.conflict = conflict
        self.version = version


class Clash(Refused):
    """The merge is not clean. `text` has both sides between markers."""

    def __init__(self, message: str, conflict: int, version: int, text: bytes) -> None:
        super().__init__(message, conflict, version)
        self.text = text


class Superseded(KbfsError):
    """The name now leads to another file. ESTALE makes the kernel look it up again."""

    errno = codes.ESTALE
