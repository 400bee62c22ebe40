"""A process that has imported kbfs, and forks a copy of itself for each program that is asked for.

`tests/forking.py` starts it, and is its only client. A request is one message on the socket that
is its stdin, and carries five descriptors: the program's stdin, stdout and stderr, the other end of
that socket, and a line to the client. On the line the client sends a `Request`, and is sent a
pidfd for the program, and later its exit code.
"""

import contextlib
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import socket
import subprocess
import sys
import traceback

import kbfs
from tests import conforming, forking

# These are slow to import, and few programs need them. A `__main__` would run when imported.
_NOT_PRELOADED = {"__main__", "adapters", "distill", "mcp", "server", "web"}


def preload(package):
    """Imports the modules of a package, and of the packages in it."""
    for found in pkgutil.iter_modules(package.__path__):
        if found.name not in _NOT_PRELOADED:
            module = importlib.import_module(f"{package.__name__}.{found.name}")
            if found.ispkg:
                preload(module)


def fill_caches():
    """Prepares the store's calls, which each program would otherwise do at their first use."""
    from kbfs.store.calls import CALLS  # after the set-up code, as all of kbfs
    from kbfs.store.postgres import answers, backend

    for name in CALLS.keys() - vars(backend.Postgres).keys():
        backend.statement(name)
        answers.decoder(CALLS[name].signature.return_annotation)


def serve(requests):
    """Starts programs and reports their ends, until no client is left."""
    running = {}  # for each program, its pidfd, which is readable at its end -> its pid and line
    while True:
        ready = select.select([requests, *running], [], [])[0][0]
        if ready in running:
            pid, line = running.pop(ready)
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            with line, contextlib.suppress(ConnectionError):  # nobody waits for a daemon
                line.sendall(b"%d" % code)
            os.close(ready)
            continue
        message, descriptors, _, _ = socket.recv_fds(requests, 1, 5)
        if not message:
            return
        if (pid := os.fork()) == 0:
            _become(*descriptors)
        line, pidfd = socket.socket(fileno=descriptors.pop()), os.pidfd_open(pid)
        running[pidfd] = pid, line
        with contextlib.suppress(ConnectionError):
            socket.send_fds(line, [b"."], [pidfd])
        for descriptor in descriptors:
            os.close(descriptor)


def _become(stdin, stdout, stderr, server, line):
    """Turns the new process into the program, as if Python had been started for it."""
    code = 1
    try:
        with open(line, "rb") as incoming:
            request = forking.Request(*json.loads(incoming.readline()))
        for number, descriptor in enumerate((stdin, stdout, stderr, server)):
            os.dup2(descriptor, number, inheritable=number < 3)
        os.closerange(4, os.sysconf("SC_OPEN_MAX"))
        sys.stdin = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)  # noqa: SIM115
        sys.stdout = open(1, "w", encoding="utf-8", closefd=False)  # noqa: SIM115
        sys.stderr = open(2, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        if request.start_new_session:
            os.setsid()
        os.chdir(request.cwd)
        os.environ.clear()
        os.environ.update(request.env)
        _fork_own_programs(socket.socket(fileno=3))
        exec(os.environ.get(forking.PATCH_VARIABLE, ""), {})
        code = _run(request.module, request.args)
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
        code = 1
    finally:
        os._exit(code)


def _fork_own_programs(server):
    """Has the daemon and the page's workers forked too. kbfs starts them with `python -m`."""

    class Popen(subprocess.Popen):
        def __new__(cls, args, *more, **options):
            is_own = options.get("start_new_session") and args[:3] == [sys.executable, "-P", "-m"]
            if is_own and not options.pop("pass_fds", ()):
                return forking.Process(server, *args[3:], **options)
            return super().__new__(cls)

    subprocess.Popen = Popen


def _run(module, args):
    sys.argv = [module, *args]
    sys.orig_argv = [sys.executable, "-P", "-m", module, *args]
    sys.modules.pop(module, None)  # runpy warns about a module that has been imported
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as exit:
        return exit.code or 0
    return 0


def main(setup):
    exec(setup, {})
    preload(kbfs)
    conforming.install()
    fill_caches()
    gc.freeze()  # a collection would touch, and so copy, every page of a fork
    # This fork leaves the tests' process with no child, which some tests check. It also enters the
    # pid namespace, if the set-up code has made one.
    if os.fork() == 0:
        serve(socket.socket(fileno=0))
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
