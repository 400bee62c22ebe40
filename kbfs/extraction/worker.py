"""The process that reads documents."""

from collections.abc import Callable
from typing import IO

from kbfs.extraction.results import MOST_MEMORY, Job, Result, Unreadable
from kbfs.model.texts import Container
from kbfs.worker import serve

_XML_LACKS_MEMORY = 2  # libxml2's XML_ERR_NO_MEMORY, which lxml raises as an error of syntax


def _reader(container: Container) -> Callable[[IO[bytes]], Result]:
    """Loads only what this format needs, as a command may be waiting."""
    if container == "html":
        from kbfs.extraction import markup

        return markup.read
    if container == "pdf":
        from kbfs.extraction import pdf

        return pdf.read
    from kbfs.extraction import office

    return office.read_zip if container == "zip" else office.read_ole


def _answer(job: Job) -> Result:
    read = _reader(job.container)
    if job.descriptor is None:
        return Result()
    try:
        with open(job.descriptor, "rb", closefd=False) as file:
            file.seek(0)
            return read(file)
    except Unreadable as why:
        return Result(cause=why.cause)
    except MemoryError:
        raise
    except SyntaxError as error:
        if getattr(error, "code", None) == _XML_LACKS_MEMORY:
            raise MemoryError from None
        return Result(cause="broken")
    except BaseException:  # each library has errors of its own, and Rust's panics are no Exception
        return Result(cause="broken")


if __name__ == "__main__":
    serve(_answer, MOST_MEMORY)
