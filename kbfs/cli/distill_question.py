"""The question that `kbfs distill` asks before it writes."""

import os
import re
import sys
import termios
from typing import TextIO

from kbfs.cli.distill_review import Review
from kbfs.model.errors import KbfsError, Refused
from kbfs.model.phrases import printable

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_LONGEST_ANSWER = 4096  # as much as a terminal takes on one line


def can_be_asked() -> bool:
    if (terminal := _terminal()) is not None:
        os.close(terminal)
    return terminal is not None


def approved(review: Review, *, is_shown: bool) -> Review:
    """The review that the person said yes to, with their ticks. It asks the terminal itself, as
    stdin may be the notes, and a pipe is not a person."""
    if not review.diff:
        return review
    if (terminal := _terminal()) is None:
        raise KbfsError(
            f"There is no terminal to ask for a yes, so {review.name} was not written; run this at "
            "one, or add --dry-run."
        )
    with open(terminal, "w", encoding=sys.stdout.encoding, errors="backslashreplace") as screen:
        if not is_shown or not sys.stdout.isatty():  # nobody approves what they did not see
            screen.write(printable(review.diff, keep="\n\t"))
        if not is_shown or not sys.stderr.isatty():
            screen.writelines(f"{printable(line)}\n" for line in review.summary())
        while (answer := _ask(screen, review)) not in ("y", "yes"):
            if not review.doubtful or answer in ("", "n", "no"):
                raise Refused(f"{review.name} was left as it was, as the answer was not yes.")
            if (numbers := ticks(answer, len(review.doubtful))) is None:
                screen.write(f"Type y, n, or numbers from 1 to {len(review.doubtful)}.\n")
                continue
            review = review.with_ticks([review.doubtful[number - 1] for number in numbers])
            screen.write(printable(review.diff, keep="\n\t"))
            screen.writelines(f"{printable(line)}\n" for line in review.summary())
    return review


def ticks(answer: str, count: int) -> set[int] | None:
    """The numbers that an answer such as "1, 3 5-7" gives, of `count`. None if it is not one."""
    if answer in ("all", "none"):
        return set(range(1, count + 1)) if answer == "all" else set()
    numbers: set[int] = set()
    for part in answer.replace(",", " ").split():
        match = _RANGE.fullmatch(part)
        if (
            not match
            or not 1 <= (first := int(match[1])) <= (last := int(match[2] or first)) <= count
        ):
            return None
        numbers.update(range(first, last + 1))
    return numbers or None


def _terminal() -> int | None:
    try:
        return os.open("/dev/tty", os.O_RDWR)
    except OSError:
        return os.open(os.ttyname(0), os.O_RDWR | os.O_NOCTTY) if os.isatty(0) else None


def _ask(screen: TextIO, review: Review) -> str:
    termios.tcflush(screen, termios.TCIFLUSH)  # what was typed before the diff is no answer to it
    if review.doubtful:
        screen.write(
            "To tick lines, type their numbers (1 3 5-7), all or none. After a yes, the others are "
            "not offered again.\n"
        )
    screen.write(f"Write this to {printable(review.name)}? [y/N] ")
    screen.flush()
    return os.read(screen.fileno(), _LONGEST_ANSWER).decode(errors="replace").strip().lower()
