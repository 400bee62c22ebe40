"""A process for work on users' bytes, which the kernel kills at its limits on time and memory.

`Worker` is the caller's side. The module that it starts calls `serve` with the function that does
one job. So no document can hang or crash the caller, or fill its memory.
"""

import contextlib
import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")

_NO_MEMORY = 3  # the exit code of a process that has reached its limit


class Died(Exception):
    """The process ended without an answer."""

    def __init__(self, code: int) -> None:
        self.is_late = -code in (signal.SIGPROF, signal.SIGALRM)
        # C and Rust abort when they get no memory.
        self.lacked_memory = code in (_NO_MEMORY, -signal.SIGABRT, -signal.SIGTRAP)
        self.was_stopped = -code in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Worker(Generic[Job, Answer]):
    """One process, which is started again whenever a job has killed it."""

    def __init__(self, module: str, shared: Sequence[int] = ()) -> None:
        """`shared` are file descriptors that the process gets too."""
        self._module, self._shared = module, shared
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", self._module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=self._shared,
            env={k: v for k, v in os.environ.items() if not k.startswith(("KBFS_", "PG"))},
            start_new_session=True,  # Ctrl-C is for the caller
        )

    def ask(self, job: Job, seconds: float) -> Answer:
        """Blocks until the answer. It raises `Died` after these seconds of processor time, or
        when the job reaches the limit on memory."""
        if self._process.poll() is not None:
            self.close()
            self._start()
        process = self._process
        assert process.stdin and process.stdout
        try:
            pickle.dump((job, seconds), process.stdin)
            process.stdin.flush()
            answer: Answer = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.close()
            raise Died(process.returncode) from None
        return answer

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._process:
            pass  # leaving closes its pipes
        self._process.wait()


def serve(answer: Callable[[Any], object], most_memory: int) -> None:
    """Answers the jobs on this process's input, until that ends. `answer` must let a
    `MemoryError` pass."""
    answers = os.fdopen(os.dup(1), "wb")
    for stream in (1, 2):  # what a library prints is no answer, and may quote the document
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core would have the document in it
    with contextlib.suppress(ValueError):  # there is a lower limit already, or macOS has none
        resource.setrlimit(resource.RLIMIT_AS, (most_memory, most_memory))
    with contextlib.suppress(EOFError, BrokenPipeError), answers:
        try:
            while True:
                job, seconds = pickle.load(sys.stdin.buffer)
                pickle.dump(_in_time(answer, job, seconds), answers)
                answers.flush()
        except MemoryError:
            # The error still holds all that the job made, so there is no memory for an answer.
            # The pipe stays open until the exit, as the caller kills a process that closes it.
            os._exit(_NO_MEMORY)


def _in_time(answer: Callable[[Any], object], job: object, seconds: float) -> object:
    # The signals have no handler, so they kill even C code that never returns. The second is for a
    # job that waits, and uses no processor.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, 60 + 5 * seconds)
    result = answer(job)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return result
