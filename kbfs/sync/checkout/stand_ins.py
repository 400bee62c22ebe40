"""Recognizes placeholders for missing content: LFS pointers, ciphertext and empty submodules."""

import contextlib
import os
import re
from pathlib import Path

HEAD = 1024  # bytes; an LFS pointer has fewer
_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:ext-.*\n)*"
    rb"oid sha256:[0-9a-f]{64}\r?\nsize \d+\s*"
)
_SUBMODULE_PATH = re.compile(r'^\s*path\s*=\s*"?(.+?)"?\s*$', re.MULTILINE)


def why_not_content(head: bytes) -> str | None:
    if _POINTER.fullmatch(head):
        return "it is a Git LFS pointer; run `git lfs pull`"
    if head.startswith(b"\0GITCRYPT\0"):
        return "it is encrypted; run `git-crypt unlock`"
    return None


def empty_submodules(folder: Path) -> list[str]:
    """The submodules that are empty in a folder that is no checkout, such as an unpacked archive.
    They are named in a `.gitmodules` at the archive's top, which may be above this folder."""
    found, folder = list[Path](), folder.resolve()
    for top in (folder, *folder.parents):
        with contextlib.suppress(OSError):
            if os.path.isfile(file := top / ".gitmodules"):
                found += map(top.joinpath, _SUBMODULE_PATH.findall(os.fsdecode(file.read_bytes())))
    return [
        str(each.relative_to(folder))
        for each in found
        if folder in each.parents and ".." not in each.parts and _is_empty(each)
    ]


def _is_empty(folder: Path) -> bool:
    try:
        return not os.listdir(folder)
    except (OSError, ValueError):
        return False
