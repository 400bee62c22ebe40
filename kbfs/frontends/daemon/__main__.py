"""The daemon's entry point. Its options come on stdin, so that no password shows in `ps`."""

import contextlib
import dataclasses
import gc
import importlib
import json
import select
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from kbfs.frontends.daemon import protocol
from kbfs.frontends.fuse import needs
from kbfs.model.errors import KbfsError, as_message

if TYPE_CHECKING:
    from kbfs.run import Frontend, LiveRun


def _tell(message: dict[str, Any]) -> None:
    # `kbfs mount` exits after the first message, which closes the pipe.
    with contextlib.suppress(BrokenPipeError), open(1, "wb", closefd=False) as parent:
        parent.write(protocol.encode(message))


def _frontend(options: protocol.MountOptions) -> Callable[["LiveRun"], "Frontend"]:
    where: dict[str, Any] = {"path": options.path, "uid": options.uid, "gid": options.gid}
    if options.copy:
        from kbfs.frontends.copy.census import Census

        census = Census(options.path)  # it runs while the slow imports below load
        from kbfs.frontends.copy.frontend import CopyFrontend

        return partial(CopyFrontend, **where, census=census, live=options.live)
    try:
        from kbfs.frontends.fuse.frontend import MountFrontend
    except ImportError as error:
        raise needs.missing_pyfuse3(str(error)) from None
    return partial(MountFrontend, **where)


def main() -> None:
    gc.disable()  # imports make many objects, and little garbage
    if not select.select([sys.stdin], [], [], 0)[0]:
        importlib.import_module("trio")  # the command that started this one is still loading
    options = protocol.MountOptions(**json.loads(sys.stdin.buffer.readline()))
    try:
        show = _frontend(options)
        import trio

        from kbfs.frontends.daemon.serve import serve

        gc.freeze()
        gc.set_threshold(50_000, 20, 100)  # listings are like imports in that
        gc.enable()
        _tell(dataclasses.asdict(trio.run(serve, options, show, _tell)))
    except KbfsError as error:
        _tell(as_message(error))
    gc.freeze()  # spares the collections at exit


main()
