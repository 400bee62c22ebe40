"""Starts kbfs's programs by forking a process that has imported kbfs already.

Most of a short command's time goes into imports, and the tests run thousands of commands. A fork
skips them, and is still a process of its own, with its own streams, environment, working folder,
signals and exit code. What it cannot show is anything that Python settles as it starts, such as the
locale, the search path or what is imported, and who its parent is. For those, start a new Python.
"""

import atexit
import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

# A program runs the code in this variable first, but after kbfs has been imported.
PATCH_VARIABLE = "KBFS_TEST_PATCH"


class Request(NamedTuple):
    """A program to run, as `python -m` would."""

    module: str
    args: list[str]
    env: dict[str, str]
    cwd: str
    start_new_session: bool


@functools.cache
def server(setup=""):
    """The socket of a fork server that has run this code first. It ends with its last client."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    atexit.register(ours.close)
    with theirs:
        subprocess.run(
            [sys.executable, "-m", "tests.forkserver", setup],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            cwd=Path(__file__).parent.parent,
            env=os.environ | {"LC_ALL": "C.UTF-8"},
            check=True,
        )
    return ours


class Process:
    """A forked program, with as much of `subprocess.Popen` as the tests and kbfs use."""

    def __init__(
        self,
        server,
        module,
        *args,
        stdin=None,
        stdout=None,
        stderr=None,
        env=None,
        cwd=None,
        start_new_session=False,
    ):
        self.returncode = None
        self._line, far_end = socket.socketpair()
        with far_end, contextlib.ExitStack() as theirs:
            self.stdin, its_stdin = _connect(0, stdin, theirs)
            self.stdout, its_stdout = _connect(1, stdout, theirs)
            self.stderr, its_stderr = _connect(2, stderr, theirs)
            sent = [its_stdin, its_stdout, its_stderr, server.fileno(), far_end.fileno()]
            socket.send_fds(server, [b"."], sent)
        env = os.environ if env is None else env
        request = Request(
            module,
            [os.fsdecode(each) for each in args],
            {name: os.fsdecode(value) for name, value in env.items()},
            os.path.abspath(cwd or "."),
            start_new_session,
        )
        self._line.sendall(json.dumps(request).encode() + b"\n")
        # A pid would mean another process here, if the server has a pid namespace of its own.
        _, (self._pidfd,), _, _ = socket.recv_fds(self._line, 1, 1)
        os.set_inheritable(self._pidfd, False)

    @property
    def pid(self):
        details = Path(f"/proc/self/fdinfo/{self._pidfd}").read_text()
        return int(details.partition("\nPid:")[2].split()[0])

    def poll(self):
        if self.returncode is None:
            with contextlib.suppress(BlockingIOError):
                self._line.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
                self.wait()
        return self.returncode

    def wait(self):
        if self.returncode is None:
            self.returncode = int(self._line.recv(16))
            self._line.close()
            os.close(self._pidfd)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, data):
        """Gives stdout and stderr. All three streams must be pipes."""

        def feed():
            with contextlib.suppress(BrokenPipeError), self.stdin:
                self.stdin.write(data)

        with ThreadPoolExecutor() as threads:
            threads.submit(feed)
            stderr = threads.submit(self.stderr.read)
            try:
                return self.stdout.read(), stderr.result()
            except BaseException:  # the test has timed out, and the threads must end
                self.kill()
                raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for stream in filter(None, (self.stdout, self.stderr, self.stdin)):
            stream.close()
        self.wait()


def _connect(number, wish, theirs):
    """Gives our end of a standard stream, if it is a pipe, and the program's descriptor for it."""
    if wish == subprocess.PIPE:
        reader, writer = (open(*end) for end in zip(os.pipe(), ("rb", "wb"), strict=True))  # noqa: SIM115
        ours, its = (writer, reader) if number == 0 else (reader, writer)
        return ours, theirs.enter_context(its).fileno()
    if wish == subprocess.DEVNULL:
        wish = theirs.enter_context(open(os.devnull, "r+b"))  # noqa: SIM115
    if wish is None:
        return None, number
    return None, wish if isinstance(wish, int) else wish.fileno()
