"""Matches documents with this machine's grep, many in one call.

So a pattern means exactly what it means to grep, and one that runs away is a process to kill. The
documents are joined into one input, and grep's offsets are mapped back to them.
"""

import bisect
import contextlib
import errno
import io
import itertools
import os
import resource
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

from kbfs.model.errors import Invalid, KbfsError, Remedy
from kbfs.model.texts import Part, place_of
from kbfs.search import patterns
from kbfs.search.globs import EVERY_PATH, PathFilter
from kbfs.search.sieve import is_its_needle, sieve_for
from kbfs.text import encoding, sniffing

# Each batch is twice the one before, so the first matches come early and a page costs little.
_FIRST_BATCH = 2**18
_BATCH_BYTES = 8 * 2**20
# What a smaller document counts as. The store may give a few bytes in place of a whole document.
_LEAST_SIZE = 2**10
# Bytes for each grep if the caller may stop early. Its output can be eight times its input.
_SMALL_STEP = 2**19
_MEMORY = 2 * 2**30
_FLAGS = {"ignore_case": "-i", "invert": "-v", "only_matching": "-o"}


class Grepped(NamedTuple):
    """What grep found in one document."""

    path: str
    lines: list[tuple[int, bytes]]  # those that match, with their numbers; UTF-8 if it is text
    is_binary: bool
    context: Sequence[tuple[int, bytes]] = ()  # the other lines near those, if any were asked for
    parts: Sequence[Part] = ()  # of an extracted text

    def place(self, line: int) -> str | None:
        """The page, sheet, slide or section that has a line."""
        return place_of(self.parts, line)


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
    perl: bool = False
    names_only: bool = False  # each document that matches gives one empty line, with the number 0


class _Document(NamedTuple):
    """A document, or some of its lines. Each line is ended."""

    path: str
    is_binary: bool
    shown: bytes
    matched: bytes  # the same lines, composed
    skipped: int  # lines of the document that come before these
    parts: Sequence[Part] = ()
    spellings: int = 1  # how many lines of `matched` stand for each that is shown


class Matcher:
    """Gathers documents, and matches them when it is flushed. A text is matched as `read` shows
    it, and with each accent joined to its letter."""

    def __init__(self, pattern: str, options: Options, timeout: float) -> None:
        """`timeout` is for all the matching together, without the waits for the store."""
        fixed, perl = options.fixed, options.perl
        if fixed and perl:
            raise Invalid("A pattern is either plain text or Perl's; ask for one of the two.")
        options.paths.check()
        pattern = _as_text(pattern, bytes_too=not perl)
        syntax = patterns.syntax_of(fixed=fixed, perl=perl)
        self._command = _command(pattern, options)
        self._keeps_returns = patterns.asks_for_returns(pattern, syntax)
        sought = "" if options.invert else pattern
        self.sieve = sieve_for(sought, fixed=fixed, perl=perl, ignore_case=options.ignore_case)
        if options.names_only and not (options.words or options.whole_lines):
            decides = is_its_needle(sought, self.sieve, fixed=fixed, perl=perl)
            self.sieve = self.sieve._replace(decides=decides)
        self.options = options
        self._limit = self._left = timeout
        self._documents: list[_Document] = []
        self._size = 0
        self._batch = 0 if options.names_only else _FIRST_BATCH  # one match may be all it takes
        self._running: subprocess.Popen[bytes] | None = None
        self._grep(b"")

    def stop(self) -> None:
        """Ends the matching from another thread. A grep that is about to start gets no time."""
        self._left = 0
        if self._running:
            self._running.kill()

    def add(self, path: str, data: bytes, parts: Sequence[Part] = (), seen: bytes = b"") -> bool:
        """Queues a document, and says whether enough are queued to flush. `seen` is HTML's text: a
        line of the source also matches if what a reader sees of it does."""
        if not self.options.paths.admits(path):
            return False
        if not parts and sniffing.is_binary(data):
            lines = _ended(data.replace(b"\0", b"\n"))  # as grep reads a binary file
            return self._add(_Document(path, True, lines, lines, 0))
        document = self._lines(path, encoding.in_utf8(data), 0, parts)
        return self._add(
            _with_text(document, seen) if seen and not self.options.invert else document
        )

    def add_lines(self, path: str, text: bytes, skipped: int) -> bool:
        """Like `add`, for the lines of a text that follow the first `skipped`, in UTF-8."""
        return self._add(self._lines(path, text, skipped))

    def _lines(self, path: str, text: bytes, skipped: int, parts: Sequence[Part] = ()) -> _Document:
        if b"\r" in text and not self._keeps_returns:
            text = text.replace(b"\r\n", b"\n")
        shown = matched = _ended(text)
        if not shown.isascii():
            spelt = shown.decode()
            if (composed := encoding.composed(spelt)) != spelt:
                matched = composed.encode()
        return _Document(path, False, shown, matched, skipped, parts)

    def _add(self, document: _Document) -> bool:
        self._documents.append(document)
        self._size += max(len(document.matched), _LEAST_SIZE)
        return self._size >= self._batch

    def flush(self, every_document: bool = True) -> list[Grepped]:
        """Gives each document with all its matches, and with `every_document` the others too."""
        documents, found = self._take(), dict[int, list[tuple[int, bytes]]]()
        if self.options.names_only:
            return self._names(documents, every_document)
        for index, number, line in self._matches(documents, _BATCH_BYTES * 2, self.options.most):
            found.setdefault(index, []).append((number, line))
        results = []
        for index in range(len(documents)) if every_document else found:
            each = documents[index]
            result = Grepped(each.path, found.get(index, []), each.is_binary, (), each.parts)
            results.append(_with_context(result, each.shown, self.options))
        return results

    def _names(self, documents: list[_Document], every_document: bool) -> list[Grepped]:
        texts = [each.matched for each in documents if self.options.most != 0]
        ends = [*itertools.accumulate(map(len, texts))]
        rows = self._found(b"".join(texts), _BATCH_BYTES * 2)
        found = {bisect.bisect_right(ends, offset) for offset, _ in rows}
        return [
            Grepped(each.path, [(0, b"")] * (index in found), False)
            for index, each in enumerate(documents)
            if every_document or index in found
        ]

    def flush_by_line(self) -> Iterator[Grepped]:
        """Yields each matching line by itself, and of a binary document only the first. It runs
        grep in small steps, so a caller that stops early wastes little."""
        documents, last = self._take(), None
        for index, number, line in self._matches(documents, _SMALL_STEP):
            document = documents[index]
            if not document.is_binary or index != last:
                yield Grepped(
                    document.path, [(number, line)], document.is_binary, (), document.parts
                )
            last = index

    def _take(self) -> list[_Document]:
        documents, self._documents, self._size = self._documents, [], 0
        self._batch = min(2 * self._batch or _FIRST_BATCH, _BATCH_BYTES)
        return documents

    def _matches(
        self, documents: list[_Document], step: int, most: int | None = None
    ) -> Iterator[tuple[int, int, bytes]]:
        """Each match with the index of its document, and the number of its line. It gives those of
        the first `most` lines of each document. Lines are counted only where something matches."""
        texts = [each.matched for each in documents]
        ends, text = [*itertools.accumulate(map(len, texts))], b"".join(texts)
        end = 0
        for offset, found in self._found(text, step):
            if offset >= end:
                index = bisect.bisect_right(ends, offset)
                document, end = documents[index], ends[index]
                counted, row = end - len(document.matched), 1
                last = lines = passed = 0
                shown = None
            elif most is not None and lines >= most and not self.options.only_matching:
                continue
            counted, row = offset, row + text.count(b"\n", counted, offset)
            number, line = (row + document.spellings - 1) // document.spellings, found
            if document.spellings == 2 and row % 2 == 0 and last == row - 1:
                continue  # the source's line has matched
            lines, last = lines + (row != last), row
            if most is not None and lines > most:
                continue
            if document.matched is not document.shown and not self.options.only_matching:
                # An edit must quote the line as it is spelt.
                shown = shown or io.BytesIO(document.shown)
                line, passed = next(itertools.islice(shown, number - passed - 1, None))[:-1], number
            yield index, document.skipped + number, line

    def _found(self, text: bytes, step: int) -> Iterator[tuple[int, bytes]]:
        """Yields grep's matches with their offsets, giving it about `step` bytes at a time."""
        start = 0
        while start < len(text):
            end = text.find(b"\n", start + step) + 1 or len(text)
            for row in io.BytesIO(self._grep(text[start:end])):
                offset, _, line = row.partition(b":")
                yield start + int(offset), line[:-1]
            start = end

    def _grep(self, text: bytes) -> bytes:
        start, pipe = time.monotonic(), subprocess.PIPE
        environment = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C.UTF-8"}
        try:
            grep = self._running = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
            )
        except FileNotFoundError:
            raise KbfsError("There is no `grep` on PATH; install it.") from None
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            raise patterns.unusable("it is too long") from None
        with grep:
            with contextlib.suppress(OSError, ValueError, AttributeError):
                resource.prlimit(grep.pid, resource.RLIMIT_AS, (_MEMORY + 4 * len(text),) * 2)
            # `communicate` would write the input 4 KB at a time, which takes longer than matching.
            feeder = threading.Thread(target=_feed, args=(grep.stdin, text))
            grep.stdin = None
            feeder.start()
            try:
                found, complaint = grep.communicate(timeout=max(self._left, 0))
            except subprocess.TimeoutExpired:
                raise KbfsError(
                    f"The search was stopped after {self._limit:g} s, and is not complete."
                ).advising(Remedy.RAISE_TIMEOUT) from None
            finally:
                grep.kill()
                feeder.join()
        self._left -= time.monotonic() - start
        if grep.returncode not in (0, 1):
            reason = complaint.decode(errors="replace").strip().rpartition("grep: ")[2] or "a crash"
            raise patterns.unusable(reason.partition("\n")[0])
        return found


def _feed(pipe: IO[bytes], text: bytes) -> None:
    with contextlib.suppress(BrokenPipeError), pipe:  # a grep that ends early says why by itself
        pipe.write(text)


def _as_text(pattern: str, *, bytes_too: bool) -> str:
    """Decodes a pattern as a document is decoded. Bytes that are not UTF-8 may be meant for a
    binary document, so with `bytes_too` they stay as a second pattern."""
    data = pattern.encode(errors="surrogateescape")
    raw, text = data.decode(errors="surrogateescape"), data.decode(errors=encoding.WESTERN)
    return encoding.composed(text) + f"\n{raw}" * (bytes_too and raw != text)


def _command(pattern: str, options: Options) -> list[str | bytes]:
    flags = [flag for name, flag in _FLAGS.items() if getattr(options, name)]
    if options.perl:
        pattern = patterns.as_pcre(pattern, words=options.words, whole_lines=options.whole_lines)
        flags.append("-P")
    else:
        if not options.fixed:
            patterns.check_extended(pattern, only_matching=options.only_matching)
        flags += ["-F" if options.fixed else "-E"]
        flags += ["-w"] * options.words + ["-x"] * options.whole_lines
    return ["grep", "-ab", *flags, "-e", pattern.encode(errors="surrogateescape")]


def _with_text(document: _Document, seen: bytes) -> _Document:
    """Puts each line of HTML's text after that of its source. The source stands in for an empty
    one, or `^$` would match every line that has only tags."""
    source = document.matched.split(b"\n")[:-1]
    pairs = zip(source, itertools.chain(seen.split(b"\n"), itertools.repeat(b"")), strict=False)
    matched = b"".join(b"%b\n%b\n" % (line, text or line) for line, text in pairs)
    return document._replace(matched=matched, spellings=2)


def _ended(data: bytes) -> bytes:
    return data + b"\n" if data and not data.endswith(b"\n") else data


def _with_context(result: Grepped, data: bytes, options: Options) -> Grepped:
    """Adds the lines near the matches, as grep cannot tell the documents apart here."""
    if not result.lines or options.only_matching or not (options.before or options.after):
        return result
    kept, lines, context, done = dict(result.lines), data.split(b"\n")[:-1], [], 0
    for number in kept:
        start, end = max(number - options.before, done + 1), min(number + options.after, len(lines))
        context += [(near, lines[near - 1]) for near in range(start, end + 1) if near not in kept]
        done = end
    return result._replace(context=(*context,))
