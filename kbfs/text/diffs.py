"""Differences, as a person, a model or `patch` can read them."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from kbfs.model.nodes import Node
from kbfs.text.alignment import hunks
from kbfs.text.lines import split_lines
from kbfs.text.sniffing import is_text

_NEEDS_QUOTES = re.compile(r'[\x00-\x20"\\\x7f-\x9f]')


class _Grouper(difflib.SequenceMatcher[bytes]):
    """difflib's grouping, over the alignment that the merge uses."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(a=(), b=())
        self._old, self._new = old, new

    def get_opcodes(self) -> list[Any]:
        codes, i, j = [], 0, 0
        for start, end, lines in hunks(self._old, self._new):
            at = j + start - i
            codes += [("equal", i, start, j, at), ("replace", start, end, at, at + len(lines))]
            i, j = end, at + len(lines)
        return [*codes, ("equal", i, len(self._old), j, len(self._new))]


def unified(old: bytes, new: bytes, old_name: str, new_name: str) -> str:
    """A unified diff. Bytes that are not UTF-8 become surrogates, so they can be encoded back."""
    if old == new:
        return ""
    if not is_text(old) or not is_text(new):
        return summary(len(old), len(new), old_name, new_name, "binary")
    body = b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in _lines(split_lines(old), split_lines(new))
    )
    return f"--- {old_name}\n+++ {new_name}\n{body.decode(errors='surrogateescape')}"


def grouped(old: list[bytes], new: list[bytes]) -> Iterator[list[tuple[str, int, int, int, int]]]:
    """The changes, with three lines around each, as difflib gives them."""
    yield from _Grouper(old, new).get_grouped_opcodes()


def _lines(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for group in grouped(old, new):
        first, last = group[0], group[-1]
        yield b"@@ -%s +%s @@\n" % (_span(first[1], last[2]), _span(first[3], last[4]))
        for tag, i1, i2, j1, j2 in group:
            if tag == "equal":
                yield from (b" " + line for line in old[i1:i2])
            else:
                yield from (b"-" + line for line in old[i1:i2])
                yield from (b"+" + line for line in new[j1:j2])


def _span(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)


def summary(old_size: int, new_size: int, old_name: str, new_name: str, why: str) -> str:
    return f"No diff ({why}): {old_name} has {old_size:,} bytes, {new_name} has {new_size:,}.\n"


def quoted(path: str) -> str:
    """Writes a name as git and `patch` do."""
    if not _NEEDS_QUOTES.search(path):
        return path

    def escape(match: re.Match[str]) -> str:
        return " " if match[0] == " " else "".join(f"\\{b:03o}" for b in match[0].encode())

    return f'"{_NEEDS_QUOTES.sub(escape, path)}"'


def git_header(old_path: str, old: Node | None, new_path: str, new: Node | None) -> str:
    """Git's extended header, which tells `patch` of renames, modes, symlinks and empty files."""
    lines = [f"diff --git {quoted(f'a/{old_path}')} {quoted(f'b/{new_path}')}"]
    if old and new:
        if _mode(old) != _mode(new):
            lines += [f"old mode {_mode(old)}", f"new mode {_mode(new)}"]
        if old_path != new_path:
            lines += [f"rename from {quoted(old_path)}", f"rename to {quoted(new_path)}"]
        if old.hash != new.hash and new.kind == "symlink":
            lines.append(f"index 1111111..2222222 {_mode(new)}")
    elif new:
        lines.append(f"new file mode {_mode(new)}")
    elif old:
        lines.append(f"deleted file mode {_mode(old)}")
        if not old.size:
            lines.append("index e69de29..0000000")  # git's name for no bytes
    return "".join(f"{line}\n" for line in lines)


def _mode(node: Node) -> str:
    return "120000" if node.kind == "symlink" else f"{0o100000 | node.mode & 0o777:o}"
