"""The daemon's entry point. Its options come on stdin, so that no password shows in `ps`."""

import contextlib
import dataclasses
import gc
import json
import sys
from typing import Any

from kbfs.core.errors import KbfsError
from kbfs.fuse import mounts, protocol


def _tell(message: dict[str, Any]) -> None:
    # `kbfs mount` leaves after the first message.
    with contextlib.suppress(BrokenPipeError), open(1, "wb", closefd=False) as parent:
        parent.write(protocol.encode(message))


def main() -> None:
    gc.set_threshold(50_000, 20, 100)  # imports and listings make many objects, and little garbage
    import trio

    options = protocol.MountOptions(**json.loads(sys.stdin.buffer.readline()))
    try:
        try:
            from kbfs.fuse.daemon import serve
        except ImportError as error:
            raise mounts.missing_pyfuse3(str(error)) from None
        _tell(dataclasses.asdict(trio.run(serve, options, _tell)))
    except KbfsError as error:
        _tell(protocol.failure(error))
    gc.freeze()  # spares the collections at exit


main()
