"""Every failure that kbfs expects. Each carries the errno and the exit code to answer with."""

import errno as codes
import os


class KbfsError(Exception):
    """Its text is one sentence with the cause and the next step."""

    errno = codes.EIO
    exit_code = 1


class Errno(KbfsError):
    """What a local folder would answer too, such as EEXIST."""

    def __init__(self, errno: int, message: str | None = None) -> None:
        super().__init__(message or os.strerror(errno))
        self.errno = errno


class Unknown(KbfsError):
    """No such base, agent, path, conflict or hold."""


class Unavailable(KbfsError):
    """The store did not answer. A change that was under way may or may not have landed."""


class Changed(KbfsError):
    """The store is not as a plan expected, and nothing was changed: look again and replan."""


class Denied(KbfsError):
    errno = codes.EACCES


class TooLarge(KbfsError):
    errno = codes.EFBIG


class Held(KbfsError):
    """The change takes deletions that listing safety holds."""

    errno = codes.EBUSY
    exit_code = 3


class Refused(KbfsError):
    """The version check failed."""

    errno = codes.ESTALE
    exit_code = 3

    def __init__(self, message: str, conflict: int | None = None) -> None:
        super().__init__(message)
        self.conflict = conflict


class Superseded(KbfsError):
    """The name now leads to another file. ESTALE makes the kernel look it up again."""

    errno = codes.ESTALE
