"""Tells which lines a line stands under, by headings and indentation. A merge uses this to keep
each side's lines in the section for which they were written."""

from collections.abc import Container, Iterable

from kbfs.text.lines import Lines

_ABOVE_ALL_TEXT = -8  # Markdown has six levels of heading


def depth(line: bytes) -> int:
    """A line's depth: its indent, or below zero for a Markdown, INI or TOML heading."""
    if line.startswith((b"#", b"[")):
        return min(_ABOVE_ALL_TEXT + len(line) - len(line.lstrip(b"#")), -1)
    return indent(line)


def indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def first_written(lines: Iterable[bytes]) -> bytes | None:
    return next((line for line in lines if line.strip()), None)


def heads(lines: Lines, wanted: Container[int]) -> dict[int, set[bytes]]:
    """For each wanted line, by its index, the headings and less indented lines that enclose it."""
    found, above = {}, list[tuple[int, bytes]]()
    for index, line in enumerate(lines):
        if line.strip():
            own = depth(line)
            while above and above[-1][0] >= own:
                above.pop()
            if index in wanted:
                found[index] = {head for _, head in above}
            above.append((own, line))
    return found
