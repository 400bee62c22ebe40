"""Every failure that kbfs expects. Each carries the errno and the exit code to answer with."""

import errno as codes
import os
from typing import Any, Self

from kbfs.model.remedies import Remedy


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
        return rebuild, (type(self), self.args), self.__dict__


def rebuild(kind: type[KbfsError], args: tuple[object, ...]) -> KbfsError:
    """Makes an error that has come from another process. The caller fills in its fields."""
    return kind.__new__(kind, *args)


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
