"""The process that parses."""

import time

from kbfs.web.markdown.parsing import pieces_of
from kbfs.web.markdown.pieces import MOST_MEMORY, MOST_OUTPUT, Job, NotRendered, Rendered
from kbfs.worker import serve


def _answer(job: Job) -> Rendered:
    start, pieces, why_not = time.process_time(), [], ""
    try:
        pieces = pieces_of(job)
    except NotRendered as why:
        why_not = str(why)
    except RecursionError:
        why_not = "its parts nest too deep"
    if sum(len(p if isinstance(p, str) else p.target + p.part) for p in pieces) > MOST_OUTPUT:
        pieces, why_not = [], "it would make too large a page"
    return Rendered(pieces, time.process_time() - start, why_not)


if __name__ == "__main__":
    serve(_answer, MOST_MEMORY)
