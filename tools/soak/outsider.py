"""The outside writer. It is a process of its own, so that it can be in the chain's sandbox.

For each line `REF LINE` of its input, it adds LINE to that document, and prints what came of it.
"""

import contextlib
import sys

import kbfs


def add(store: kbfs.Store, ref: str, line: str) -> None:
    try:
        seen = store.read(ref)
        data, version = seen.data, seen.version
    except kbfs.Unknown:
        data, version = b"", 0
    store.write(ref, data + f"{line}\n".encode(), expect=version)


def main() -> None:
    with contextlib.ExitStack() as stack:
        store = None
        for request in sys.stdin:
            try:
                store = store or stack.enter_context(kbfs.connect())  # it may start in an outage
                add(store, *request.split())
                print("stored", flush=True)
            except kbfs.KbfsError as error:
                print(type(error).__name__, flush=True)


if __name__ == "__main__":
    main()
