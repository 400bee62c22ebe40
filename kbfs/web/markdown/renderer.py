"""Hands texts to the workers, and remembers their answers."""

import contextlib
import hashlib
import pickle
import signal
import subprocess
import sys

import trio
from cachetools import TTLCache

from kbfs.web.markdown.pieces import MOST_OUTPUT, MOST_SECONDS, Job, Rendered

_WORKERS = 2
_REMEMBERED = 8 * MOST_OUTPUT  # bytes
_TOO_SLOW = "rendering it takes too long"


class _Worker:
    """One process, which is started again whenever a text has killed it."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "kbfs.web.markdown.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the server
        )

    def ask(self, job: Job, seconds: float) -> Rendered:
        if self._process.poll() is not None:
            self._restart()
        process = self._process
        assert process.stdin and process.stdout
        try:
            pickle.dump((job, seconds), process.stdin)
            process.stdin.flush()
            answer: Rendered = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._restart()
            is_late = process.returncode == -signal.SIGPROF
            return Rendered([], seconds, _TOO_SLOW if is_late else "the renderer failed on it")
        return answer

    def _restart(self) -> None:
        self.close()
        self._start()

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()
        self._process.wait()


class Renderer:
    """Renders within the bounds, so that no text can slow the server or fill its memory."""

    def __init__(self) -> None:
        self._workers = [_Worker() for _ in range(_WORKERS)]
        self._idle = [*self._workers]
        self._turns = trio.Semaphore(_WORKERS)
        self._answers: TTLCache[bytes, bytes] = TTLCache(_REMEMBERED, 600, getsizeof=len)

    async def render(self, job: Job, seconds: float) -> Rendered:
        """Gives up after these seconds of processor time."""
        if seconds <= 0:
            return Rendered([], 0, _TOO_SLOW)
        key = hashlib.sha256(repr(job).encode()).digest()
        if known := self._answers.get(key):
            remembered: Rendered = pickle.loads(known)
            return remembered
        answer = await self._ask(job, seconds)
        if seconds == MOST_SECONDS or answer.why_not != _TOO_SLOW:
            self._answers[key] = pickle.dumps(answer)
        return answer

    async def _ask(self, job: Job, seconds: float) -> Rendered:
        async with self._turns:
            worker = self._idle.pop()
            try:
                return await trio.to_thread.run_sync(worker.ask, job, seconds)
            finally:
                self._idle.append(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
