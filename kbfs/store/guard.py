"""Checks names and bytes against a base's deny-list and rule on secrets, before they are sent.

The scanner is imported only for a base that has rules, so that no other pays for its patterns.
"""

from kbfs.model.access import CONTEXT, Breach, Rules
from kbfs.model.errors import Blocked
from kbfs.store.source import Source, blocks

_BLOCK = 2**20
_HEAD = 8000  # bytes, which tell the encoding


def against_name(rules: Rules | None, name: str) -> str | None:
    """The first rule that a name breaks, if any."""
    if rules is None:
        return None
    from kbfs.text import scanner

    return next((breach.rule for breach in scanner.breaches(rules, name)), None)


def check_name(rules: Rules | None, name: str) -> None:
    if rule := against_name(rules, name):
        raise Blocked(rule, None)


def check_reason(rules: Rules | None, reason: str | None) -> None:
    if rule := against_name(rules, reason or ""):
        raise Blocked(rule, 1, "that reason")


async def check_content(
    rules: Rules | None,
    source: Source,
    start: int = 0,
    *,
    after: Source | None = None,
    may_go_on: bool = False,
) -> None:
    """Raises `Blocked` if the bytes from `start` on break a rule. They are read as the continuation
    of `after`, or else of the bytes before `start`. With `may_go_on`, their last word may be
    unfinished, and is not judged."""
    if rules is None:
        return
    from kbfs.text.scanner import Scanner

    before, end = (source, start) if after is None else (after, after.size)

    async def first_breach(since: int) -> Breach | None:
        scanner = Scanner(rules, await (before if end else source).read(0, _HEAD))
        for offset in range(since, end, _BLOCK):
            scanner.pass_over(await before.read(offset, min(_BLOCK, end - offset)))
        for offset in range(start, source.size, _BLOCK):
            if found := scanner.feed(await source.read(offset, _BLOCK), is_last=False):
                return found[0]
        return None if may_go_on else next(iter(scanner.feed(b"", is_last=True)), None)

    # Scan with a little context. Only a breach needs a scan from the start, to number its line.
    if breach := await first_breach(since := max(end - 2 * CONTEXT, 0) & ~3):
        raise Blocked(*((await first_breach(0) or breach) if since else breach))


async def breaches(rules: Rules, source: Source) -> list[Breach]:
    from kbfs.text.scanner import Scanner

    scanner, found = Scanner(rules, await source.read(0, _HEAD)), []
    async for block in blocks(source, _BLOCK):
        found += scanner.feed(block, is_last=False)
    return list(dict.fromkeys(found + scanner.feed(b"", is_last=True)))
