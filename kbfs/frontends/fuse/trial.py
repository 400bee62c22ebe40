"""Mounts an empty filesystem, greets the kernel, and unmounts. Only that shows what AppArmor,
seccomp or a sandbox's own kernel allows. The reason for a failure is on standard error."""

import sys

import pyfuse3
import trio


class _Greeter(pyfuse3.Operations):
    def __init__(self) -> None:
        self.greeted = trio.Event()

    def init(self) -> None:
        self.greeted.set()

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(pyfuse3.main)
            await self.greeted.wait()
            pyfuse3.terminate()


def main(folder: str) -> None:
    greeter = _Greeter()
    try:
        pyfuse3.init(greeter, folder, {"default_permissions", "subtype=kbfs-trial"})
    except RuntimeError:
        sys.exit(1)  # libfuse has said why
    try:
        trio.run(greeter.serve)
    except Exception as error:
        cause = error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        sys.exit(str(cause))
    finally:
        pyfuse3.close(unmount=True)


if __name__ == "__main__":
    main(sys.argv[1])
