"""Tells which lines a line stands under, by headings and indentation. A merge uses this to keep
each side's lines in the section for which they were written."""

from collections.abc import Container, Iterable

from kbfs.text.lines import Lines

_ABOVE_ALL_TEXT = -8  # Markdown has six levels of heading


def depth(line: bytes) -> int:
    """A heading of Markdown, INI or TOML is less deep than any other line."""
    if line.startswith((b"#", b"[")):
        return min(_ABOVE_ALL_TEXT + len(line) - len(line.lstrip(b"#")), -1)
    return indent(line)


def indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def first_written(lines: Iterable[bytes]) -> bytes | None:
    return next((line for line in lines if line.strip()), None)


def heads(lines: Lines, wanted: Container[int]) -> dict[int, set[bytes]]:
    """For each wanted index, the lines that the line there stands under."""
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
