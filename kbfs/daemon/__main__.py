"""The daemon's entry point. Its options come on stdin, so that no password shows in `ps`."""

import contextlib
import dataclasses
import gc
import json
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from kbfs.core.errors import KbfsError
from kbfs.daemon import protocol
from kbfs.fuse import mounts

if TYPE_CHECKING:
    from kbfs.run.front import Front
    from kbfs.run.run import Run


def _tell(message: dict[str, Any]) -> None:
    # `kbfs mount` leaves after the first message.
    with contextlib.suppress(BrokenPipeError), open(1, "wb", closefd=False) as parent:
        parent.write(protocol.encode(message))


def _front(options: protocol.MountOptions) -> Callable[["Run"], "Front"]:
    if options.copy:
        from kbfs.copy.front import CopyFront

        return partial(CopyFront, path=options.path, uid=options.uid, gid=options.gid)
    try:
        from kbfs.fuse.front import MountFront
    except ImportError as error:
        raise mounts.missing_pyfuse3(str(error)) from None
    return partial(MountFront, path=options.path, uid=options.uid, gid=options.gid)


def main() -> None:
    gc.set_threshold(50_000, 20, 100)  # imports and listings make many objects, and little garbage
    import trio

    from kbfs.daemon.serve import serve

    options = protocol.MountOptions(**json.loads(sys.stdin.buffer.readline()))
    try:
        _tell(dataclasses.asdict(trio.run(serve, options, _front(options), _tell)))
    except KbfsError as error:
        _tell(protocol.failure(error))
    gc.freeze()  # spares the collections at exit


main()
