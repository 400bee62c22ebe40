"""A conflict's two sides, as a person or a model can read them."""

import difflib

from kbfs.core.merge import is_text, split_lines

# difflib's time grows faster than its input.
MAX_SIZE = 1024 * 1024


def unified(old: bytes, new: bytes, old_name: str, new_name: str) -> str:
    if old == new:
        return f"{old_name} and {new_name} have the same bytes.\n"
    if not is_text(old) or not is_text(new):
        return summary(len(old), len(new), old_name, new_name, "binary")
    a, b = ([line.decode(errors="surrogateescape") for line in split_lines(x)] for x in (old, new))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in difflib.unified_diff(a, b, old_name, new_name)
    )


def summary(old_size: int, new_size: int, old_name: str, new_name: str, why: str) -> str:
    return f"No diff ({why}): {old_name} has {old_size:,} bytes, {new_name} has {new_size:,}.\n"
