"""Matches documents with this machine's grep, many in one call.

So a pattern means exactly what it means to `grep -E`, and one that runs away is a process to kill.
"""

import bisect
import contextlib
import os
import resource
import subprocess
import time
from typing import NamedTuple

from kbfs.core.errors import Invalid, KbfsError
from kbfs.core.remedies import Remedy
from kbfs.core.sieve import sieve_for

_BATCH_BYTES = 8 * 2**20
_BATCH_DOCUMENTS = 10_000
_MEMORY = 2 * 2**30


class BadPattern(Invalid):
    """grep cannot use the pattern."""

    exit_code = 2


class Grepped(NamedTuple):
    """What grep found in one document."""

    path: str
    lines: list[tuple[int, bytes]]  # those that match, with their numbers
    is_binary: bool


class Matcher:
    """Gathers documents, and matches them when it is flushed."""

    def __init__(
        self, pattern: str, *, fixed: bool, ignore_case: bool, words: bool, timeout: float
    ) -> None:
        """`timeout` is for all the matching together, without the waits for the store."""
        flags = ["-F" if fixed else "-E", *["-i"] * ignore_case, *["-w"] * words]
        text = os.fsencode(pattern).decode(errors="surrogateescape")
        self.sieve = sieve_for(text, fixed=fixed, ignore_case=ignore_case)
        self._command = ["grep", "-a", "-n", *flags, "-e", pattern]
        self._limit = self._left = timeout
        self._text = bytearray()
        self._documents: list[tuple[Grepped, int]] = []  # each with the lines before it
        self._lines = 0
        self._grep(b"")

    def add(self, path: str, data: bytes) -> bool:
        """Says whether it is time to flush."""
        is_binary = b"\0" in data
        if is_binary:
            data = data.replace(b"\0", b"\n")  # as grep reads a binary file
        self._documents.append((Grepped(path, [], is_binary), self._lines))
        unended = bool(data) and not data.endswith(b"\n")
        self._text += data
        self._text += b"\n" * unended
        self._lines += data.count(b"\n") + unended
        return len(self._text) >= _BATCH_BYTES or len(self._documents) >= _BATCH_DOCUMENTS

    def flush(self) -> list[Grepped]:
        documents, starts = self._documents, [start for _, start in self._documents]
        for line in self._grep(self._text).split(b"\n")[:-1] if self._text else ():
            number, _, text = line.partition(b":")
            result, start = documents[bisect.bisect_left(starts, int(number)) - 1]
            result.lines.append((int(number) - start, text))
        self._text, self._documents, self._lines = bytearray(), [], 0
        return [result for result, _ in documents]

    def _grep(self, text: bytes | bytearray) -> bytes:
        start, pipe = time.monotonic(), subprocess.PIPE
        environment = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C.UTF-8"}
        try:
            grep = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
            )
        except FileNotFoundError:
            raise KbfsError("There is no `grep` on PATH; install it.") from None
        with grep:
            with contextlib.suppress(OSError, ValueError, AttributeError):
                resource.prlimit(grep.pid, resource.RLIMIT_AS, (_MEMORY + 4 * len(text),) * 2)
            try:
                found, complaint = grep.communicate(bytes(text), max(self._left, 0))
            except subprocess.TimeoutExpired:
                raise KbfsError(
                    f"The search was stopped after {self._limit:g} s, and is not complete."
                ).advising(Remedy.RAISE_TIMEOUT) from None
            finally:
                grep.kill()
        self._left -= time.monotonic() - start
        if grep.returncode not in (0, 1):
            reason = complaint.decode(errors="replace").strip().rpartition("grep: ")[2] or "a crash"
            raise BadPattern(f"grep cannot use the pattern ({reason}).").advising(Remedy.FIXED)
        return found
