"""Turns a base's documents into git's blobs, and writes the new ones for `git fast-import`.

A blob has the document's exact bytes, whatever `core.autocrlf` says. Git converts them only where
the repository's attributes demand it: for a `filter`, which may encrypt, and for the line endings
of what they declare to be text.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterable
from functools import cached_property
from typing import IO

import trio

from kbfs.model.errors import KbfsError
from kbfs.model.names import stays_inside
from kbfs.model.nodes import Content, in_chunks
from kbfs.model.phrases import printable
from kbfs.store.contents import Contents
from kbfs.store.source import BATCH_SIZE, InMemory, Source, batches, blocks
from kbfs.sync.checkout.git import GitFailed
from kbfs.sync.to_git.applying import EXECUTABLE, PLAIN, SYMLINK, File, Side
from kbfs.sync.to_git.replay import Placed, git_s_own
from kbfs.sync.to_git.repository import Repository
from kbfs.sync.tracking import is_executable
from kbfs.text import merge

_HEADER = b"blob %d\0"  # which git hashes before the bytes
_LONGEST_PATH = 4095  # bytes, for Linux


async def name_of_blob(source: Source, algorithm: str, copy: IO[bytes] | None = None) -> str:
    """Git's name for some bytes, which are also written to `copy`."""
    digest = hashlib.new(algorithm, _HEADER % source.size)
    async for block in blocks(source):
        digest.update(block)
        if copy:
            copy.write(block)
    return digest.hexdigest()


def _check_locale(paths: Iterable[str]) -> None:
    """Git is given names in UTF-8. In another locale, they would be read back as other names."""
    encoding = sys.getfilesystemencoding()
    if encoding != "utf-8" and not all(path.isascii() for path in paths):
        raise KbfsError(
            f"Nothing was committed, as a name is not ASCII and the locale has names in "
            f"{encoding}; set PYTHONUTF8=1, for the sync too."
        )


class Blobs:
    """Gives the side that stands for a document, once `load` has had it."""

    def __init__(
        self, repository: Repository, contents: Contents, spool: IO[bytes], known: Iterable[str]
    ) -> None:
        """`known` are blobs that git has."""
        self._targets: dict[Content, bytes] = {}  # of symlinks
        self._repository, self._contents, self._spool = repository, contents, spool
        self._algorithm = repository.algorithm()
        self._known = {*known}
        self._spooled: dict[str, tuple[int, int]] = {}  # each blob's offset and size
        self._blobs: dict[tuple[Content, str | None], str] = {}  # with the path, if git converts
        self._asked: set[str] = set()  # the paths whose attributes are known
        self._converted: set[str] = set()
        self._filtered: set[str] = set()  # of those

    def side(self, placed: Placed | None) -> Side | None:
        """None also for what git cannot have."""
        if placed is None or git_s_own(placed) or self.why_refused(placed):
            return None
        mode = EXECUTABLE if is_executable(placed.node.mode) else PLAIN
        mode = SYMLINK if placed.node.kind == "symlink" else mode
        return Side(placed.path, File(mode, self._blobs[self._key(placed)]))

    def why_refused(self, placed: Placed) -> str | None:
        """Why git cannot have a document, as far as `load` has found out."""
        path, node = placed
        if self._is_too_long(path):
            return "its path is too long"
        if node.kind == "symlink":
            target = self._targets.get(node.content)
            stays = target is None or stays_inside(target, path.count("/"))
            return None if stays else "it is a symlink that would leave the folder"
        return None

    async def load(self, documents: Iterable[Placed | None]) -> None:
        wanted = [each for each in documents if each and not git_s_own(each)]
        _check_locale(self._repository.prefix + each.path for each in wanted)
        wanted = [each for each in wanted if not self._is_too_long(each.path)]
        if paths := {each.path for each in wanted} - self._asked:
            await trio.to_thread.run_sync(self._ask_about, paths)
        links = {each.node.content for each in wanted if each.node.kind == "symlink"}
        for content in links - self._targets.keys():
            self._targets[content] = await self._contents.read(content, 0, _LONGEST_PATH + 1)
        keys = {self._key(each): None for each in wanted if not self.why_refused(each)}
        for batch in batches((k for k in keys if k not in self._blobs), lambda key: key[0].size):
            contents = [content for content, _ in batch]
            sources: Iterable[Source] = map(self._contents.source, contents)
            if contents[0].size <= BATCH_SIZE:  # a larger one is alone, and is read in blocks
                sources = map(InMemory, await self._contents.wholes(contents))
            for key, source in zip(batch, sources, strict=True):
                self._blobs[key] = await self._add(source, key[1])

    def merge(self, path: str, *blobs: str) -> str | None:
        """The `Merge` of `applying`. What a filter has made is not merged."""
        if path in self._filtered or merge.is_too_large(*map(self._size, blobs)):
            return None
        merged = merge.merge(*map(self._read, blobs))
        if merged is None:
            return None
        digest = hashlib.new(self._algorithm, _HEADER % len(merged) + merged)
        start = self._begin(len(merged))
        self._spool.write(merged)
        return self._end(start, len(merged), digest.hexdigest())

    def content_of(self, path: str, file: File, limit: int) -> str | None:
        """The hash that a sync would find for a file. None if it would leave it out."""
        if file.mode not in (PLAIN, EXECUTABLE, SYMLINK) or self._size(file.blob) > limit:
            return None
        self._ask_about({path} - self._asked)
        if path in self._filtered:
            data = self._repository.read(file.blob, checked_out_at=path)
        else:
            data = self._read(file.blob)
        return Content.joining([*map(Content.of, in_chunks(data))]).hash

    def _is_too_long(self, path: str) -> bool:
        whole = f"{self._repository.git.folder}/{self._repository.prefix}{path}"
        return len(os.fsencode(whole)) > _LONGEST_PATH

    def _key(self, placed: Placed) -> tuple[Content, str | None]:
        converts = placed.node.kind == "document" and placed.path in self._converted
        return placed.node.content, placed.path if converts else None

    def _ask_about(self, paths: set[str]) -> None:
        git, prefix = self._repository.git, self._repository.prefix
        given = (prefix + path for path in paths)
        asking = "check-attr", "-z", "--stdin", "filter", "text", "eol"
        fields = git.ask(*asking, given=given).fields
        for start in range(0, len(fields), 9):  # a path, an attribute and a value, three times
            path = fields[start].removeprefix(prefix)
            name, text, eol = fields[start + 2 : start + 9 : 3]
            if name not in ("unspecified", "unset", "set"):
                if name not in self._filters:  # or what it is to encrypt would be committed plain
                    raise GitFailed(f'git\'s filter "{name}" for {printable(path)} is not set up')
                self._filtered.add(path)
            is_text = text == "set" or eol == "crlf" or (text, eol) == ("unspecified", "lf")
            if is_text or path in self._filtered:
                self._converted.add(path)
        self._asked |= paths

    @cached_property
    def _filters(self) -> set[str]:
        """The names of those that this clone has set up."""
        sought = "--name-only", "--get-regexp", r"^filter\..*\.(clean|process)$"
        found = self._repository.git.ask("config", "-z", *sought, may_find_none=True).fields
        return {key.removeprefix("filter.").rpartition(".")[0] for key in found}

    async def _add(self, source: Source, converted_at: str | None) -> str:
        has_no_cr = isinstance(source, InMemory) and b"\r" not in source.data
        if converted_at and (converted_at in self._filtered or not has_no_cr):
            return await self._convert(source, converted_at)
        start = self._begin(source.size)
        blob = await name_of_blob(source, self._algorithm, self._spool)
        return self._end(start, source.size, blob)

    async def _convert(self, source: Source, path: str) -> str:
        # Git passes over a filter that fails, unless it is required.
        required = [word for f in self._filters for word in ("-c", f"filter.{f}.required=true")]
        settings = *required, "-c", "core.safecrlf=false"
        with tempfile.NamedTemporaryFile(prefix="kbfs-git-") as file:
            async for block in blocks(source):
                file.write(block)
            file.flush()
            adding = "hash-object", "-w", f"--path={self._repository.prefix}{path}", file.name
            git = self._repository.git
            said = await trio.to_thread.run_sync(lambda: git.ask(*settings, *adding))
        return said.output.strip()

    def _begin(self, size: int) -> int:
        start = self._spool.tell()
        self._spool.write(b"blob\ndata %d\n" % size)
        return start

    def _end(self, start: int, size: int, blob: str) -> str:
        """Keeps the blob that was just written, unless git has it already."""
        if blob in self._known or blob in self._spooled:
            self._spool.truncate(self._spool.seek(start))
        else:
            self._spooled[blob] = self._spool.tell() - size, size
        return blob

    def _size(self, blob: str) -> int:
        return self._spooled[blob][1] if blob in self._spooled else self._repository.size(blob)

    def _read(self, blob: str) -> bytes:
        if blob not in self._spooled:
            return self._repository.read(blob)
        self._spool.flush()
        offset, size = self._spooled[blob]
        return os.pread(self._spool.fileno(), size, offset)
