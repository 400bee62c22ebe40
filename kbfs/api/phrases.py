"""Errors are worded for the command line. Here the flags that they advise become arguments."""

import contextlib
import re
from collections.abc import Iterator

from kbfs.core.errors import KbfsError

# Whole phrases, so that a document whose name looks like a flag is quoted as it is.
_IN_PYTHON = {
    r"with `--expect (\d+)` or `--force`": r"with expect=\1 or force=True",
    r"then add `--expect (\d+)`": r"then pass expect=\1",
    r"replace it with `--force`": "replace it with force=True",
    r"; add -r to delete": "; pass recursive=True to delete",
    r"`kbfs conflicts show (\d+) --refused`, and add --force": (
        r'conflict_bytes(\1, "refused"), and pass force=True'
    ),
    r"`kbfs put --expect (\d+)`, and resolve with `--keep stored`": (
        r'write(..., expect=\1), and resolve with keep="stored"'
    ),
    r"; add --version N for an older version, or --id for": (
        "; pass version=N for an older version, or id=ID for"
    ),
    r"with `kbfs base set --max-size`": "with configure_base(..., max_size=N)",
    r"; use `kbfs cat`, `put` and `rm`": "; use read(), write() and remove()",
    r"use `kbfs empty` or `kbfs base`": "use empty() or delete_base()",
    r"add `?--copy`?,": "pass copy=True,",
    r"; add --deny TERM or --block-secrets": "; pass deny or block_secrets",
    r"; drop --uid,": "; drop uid,",
    r"; drop --trust-reads\.": "; drop trust_reads.",
}


def in_python(text: str) -> str:
    for phrase, instead in _IN_PYTHON.items():
        text = re.sub(phrase, instead, text)
    return text


@contextlib.contextmanager
def reworded() -> Iterator[None]:
    try:
        yield
    except KbfsError as error:
        error.args = (in_python(error.for_shell),)
        raise
