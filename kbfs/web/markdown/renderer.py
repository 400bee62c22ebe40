"""Hands texts to the workers, and remembers their answers."""

import hashlib
import pickle

import trio
from cachetools import TTLCache

from kbfs.web.markdown.pieces import MOST_OUTPUT, MOST_SECONDS, Job, Rendered
from kbfs.worker import Died, Worker

_WORKERS = 2
_REMEMBERED = 8 * MOST_OUTPUT  # bytes
_TOO_SLOW = "rendering it takes too long"


class Renderer:
    """Renders within the bounds, so that no text can slow the server or fill its memory."""

    def __init__(self) -> None:
        self._workers = [Worker[Job, Rendered]("kbfs.web.markdown.worker") for _ in range(_WORKERS)]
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
            except Died as death:
                return Rendered([], seconds, _why(death))
            finally:
                self._idle.append(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def _why(death: Died) -> str:
    if death.lacked_memory:
        return "rendering it takes too much memory"
    return _TOO_SLOW if death.is_late else "the renderer failed on it"
