"""Matches documents with this machine's grep, many in one call.

So a pattern means exactly what it means to `grep -E`, and one that runs away is a process to kill.
"""

import bisect
import contextlib
import itertools
import os
import resource
import subprocess
import time
from collections.abc import Sequence
from typing import NamedTuple

from kbfs.core.errors import Invalid, KbfsError
from kbfs.core.globs import EVERY_PATH, PathFilter
from kbfs.core.remedies import Remedy
from kbfs.core.sieve import sieve_for
from kbfs.core.text import as_utf8

_BATCH_BYTES = 8 * 2**20
_BATCH_DOCUMENTS = 10_000
_MEMORY = 2 * 2**30
_FLAGS = {
    "fixed": "-F",
    "ignore_case": "-i",
    "words": "-w",
    "whole_lines": "-x",
    "invert": "-v",
    "only_matching": "-o",
}


class BadPattern(Invalid):
    """grep cannot use the pattern."""

    exit_code = 2


class Grepped(NamedTuple):
    """What grep found in one document."""

    path: str
    lines: list[tuple[int, bytes]]  # those that match, with their numbers
    is_binary: bool
    context: Sequence[tuple[int, bytes]] = ()  # the other lines near those, if any were asked for


class Options(NamedTuple):
    """grep's options."""

    fixed: bool = False
    ignore_case: bool = False
    words: bool = False
    whole_lines: bool = False
    invert: bool = False
    only_matching: bool = False
    before: int = 0
    after: int = 0
    most: int | None = None  # lines of each document
    paths: PathFilter = EVERY_PATH


class Matcher:
    """Gathers documents, and matches them when it is flushed."""

    def __init__(self, pattern: str, options: Options, timeout: float) -> None:
        """`timeout` is for all the matching together, without the waits for the store."""
        flags = [flag for name, flag in _FLAGS.items() if getattr(options, name)]
        text = "" if options.invert else os.fsencode(pattern).decode(errors="surrogateescape")
        self.sieve = sieve_for(text, fixed=options.fixed, ignore_case=options.ignore_case)
        self.options = options
        self._command = ["grep", "-an", *flags, *["-E"] * (not options.fixed), "-e", pattern]
        self._limit = self._left = timeout
        self._documents: list[tuple[Grepped, bytes]] = []
        self._size = 0
        self._grep(b"")

    def add(self, path: str, data: bytes) -> bool:
        """Says whether it is time to flush."""
        if not self.options.paths.admits(path):
            return False
        data = as_utf8(data)
        is_binary = b"\0" in data
        if is_binary:
            data = data.replace(b"\0", b"\n")  # as grep reads a binary file
        if data and not data.endswith(b"\n"):
            data += b"\n"
        self._documents.append((Grepped(path, [], is_binary), data))
        self._size += len(data)
        return self._size >= _BATCH_BYTES or len(self._documents) >= _BATCH_DOCUMENTS

    def flush(self) -> list[Grepped]:
        documents, texts = self._documents, [data for _, data in self._documents]
        starts = [0, *itertools.accumulate(data.count(b"\n") for data in texts)]
        for line in self._grep(b"".join(texts)).split(b"\n")[:-1] if self._size else ():
            number, _, text = line.partition(b":")
            index = bisect.bisect_left(starts, int(number)) - 1
            documents[index][0].lines.append((int(number) - starts[index], text))
        self._documents, self._size = [], 0
        return [_with_context(result, data, self.options) for result, data in documents]

    def _grep(self, text: bytes) -> bytes:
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
                found, complaint = grep.communicate(text, max(self._left, 0))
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


def _with_context(result: Grepped, data: bytes, options: Options) -> Grepped:
    """Applies the options that hold for each document, which grep cannot tell apart here."""
    if not result.lines or not (options.before or options.after or options.most is not None):
        return result
    numbers = sorted({number for number, _ in result.lines})[: options.most]
    kept, lines, context, done = set(numbers), data.split(b"\n")[:-1], [], 0
    for number in () if options.only_matching else numbers:
        start, end = max(number - options.before, done + 1), min(number + options.after, len(lines))
        context += [(near, lines[near - 1]) for near in range(start, end + 1) if near not in kept]
        done = end
    return result._replace(lines=[e for e in result.lines if e[0] in kept], context=(*context,))
