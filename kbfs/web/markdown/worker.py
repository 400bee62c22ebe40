"""The process that parses. It reads jobs from its input, and ends when that does."""

import contextlib
import pickle
import resource
import signal
import sys
import time

from kbfs.web.markdown.parsing import pieces_of
from kbfs.web.markdown.pieces import MOST_MEMORY, MOST_OUTPUT, Job, NotRendered, Rendered


def _answer(job: Job, seconds: float) -> Rendered:
    start, pieces, why_not = time.process_time(), [], ""
    # The signal has no handler, so it kills even a regular expression that never returns.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        pieces = pieces_of(job)
    except NotRendered as why:
        why_not = str(why)
    except (MemoryError, RecursionError):
        why_not = "rendering it takes too much memory"
    signal.setitimer(signal.ITIMER_PROF, 0)
    if sum(len(p if isinstance(p, str) else p.target + p.part) for p in pieces) > MOST_OUTPUT:
        pieces, why_not = [], "it would make too large a page"
    return Rendered(pieces, time.process_time() - start, why_not)


def main() -> None:
    with contextlib.suppress(ValueError):  # there is a lower limit already, or macOS has none
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
