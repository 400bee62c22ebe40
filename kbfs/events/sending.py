"""Delivers events to the webhooks, as `kbfs serve` does.

Each replica asks the store, once a second, for the webhooks that have events and that no other is
at work on. It claims those for a short time, and gives each a task of its own, so a slow receiver
keeps only itself waiting. That task posts one event at a time, and records each before the next,
which also renews the claim. So an event comes twice only if its receiver has taken it and the
store has not heard of that.
"""

import contextlib
import functools
import json
import logging
import secrets
import ssl
from datetime import UTC, datetime

import httpx2
import standardwebhooks
import trio

from kbfs.model.errors import Denied, KbfsError
from kbfs.model.events import StoreEvent
from kbfs.model.schema import RELEASE
from kbfs.store.calls import Database
from kbfs.store.messages import Claimed, Progress

log = logging.getLogger(__name__)

_POLL_INTERVAL = 1.0
_PAUSE_IF_DENIED = 60.0  # it is most likely for good, but a login can be refused for a while
_TO_ANSWER = 10.0
_CLAIM_SECONDS = 30.0  # longer than a receiver and the store may take for one event
_LONGEST_PAUSE = 300.0
_PAGE = 100
_LONGEST_BODY = 65536  # of an answer that is read, so that its connection can be used again


def pause_after(failures: int) -> float:
    """The seconds until the next attempt."""
    return min(2.0 ** min(failures - 1, 20), _LONGEST_PAUSE)


async def keep_sending(database: Database, stopping: trio.Event) -> None:
    """Sends until `stopping` is set, and then finishes the deliveries that are under way. Only
    the owner's connection to Postgres itself may send."""
    async with trio.open_nursery() as nursery:
        while not stopping.is_set():
            claim, pause = secrets.token_hex(8), _POLL_INTERVAL
            try:
                await database.try_again()
                for webhook in await database.claim_webhooks(claim, _CLAIM_SECONDS):
                    nursery.start_soon(_Sender(database, webhook, claim, stopping).run)
            except Denied:
                pause = _PAUSE_IF_DENIED
            except KbfsError as error:
                log.info("No webhook could be claimed: %s", error)
            with trio.move_on_after(pause):
                await stopping.wait()


class _Sender:
    """Works on one claimed webhook, until that has had all its events or has failed."""

    def __init__(
        self, database: Database, webhook: Claimed, claim: str, stopping: trio.Event
    ) -> None:
        self._database = database
        self._webhook = webhook
        self._claim = claim
        self._stopping = stopping
        self._sent = webhook.sent
        self._failures = webhook.failures

    async def run(self) -> None:
        """If the store fails, the claim runs out, and the webhook is claimed anew."""
        try:
            async with contextlib.aclosing(_Receiver(self._webhook)) as receiver:
                while await self._send_page(receiver):
                    pass
        except KbfsError as error:
            log.warning("Webhook %s waits for the store: %s", self._webhook.id, error)

    async def _send_page(self, receiver: "_Receiver") -> bool:
        """Says whether to go on."""
        webhook = self._webhook
        stretch = await self._database.events(self._sent, _PAGE, webhook.base, webhook.types)
        for event in stretch.events:
            if self._stopping.is_set():
                return await self._record(goes_on=False)
            if error := await receiver.post(event):
                log.warning("Webhook %s has failed: %s", webhook.id, error)
                return await self._record(goes_on=False, error=error)
            self._sent, self._failures = int(event.cursor), 0
            if not await self._record(goes_on=True, delivered=True):
                return False
        self._sent = stretch.number
        return await self._record(goes_on=not stretch.is_end and not self._stopping.is_set())

    async def _record(
        self, *, goes_on: bool, delivered: bool = False, error: str | None = None
    ) -> bool:
        """Says whether this sender still has the claim."""
        seconds = pause_after(self._failures + 1) if error else _CLAIM_SECONDS * goes_on
        progress = Progress(
            sent=self._sent, delivered=delivered, error=error, goes_on=goes_on, seconds=seconds
        )
        had_claim = await self._database.record_progress(self._webhook.id, self._claim, progress)
        return had_claim and goes_on


class _Receiver:
    """A webhook's URL. It connects at the first event, since most claims of a filter have none."""

    def __init__(self, webhook: Claimed) -> None:
        self._url = webhook.url
        self._signer = standardwebhooks.Webhook(webhook.secret)
        self._client: httpx2.AsyncClient | None = None

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()

    async def post(self, event: StoreEvent) -> str | None:
        """Gives the reason if the receiver has not taken the event."""
        status = None
        try:
            with trio.move_on_after(_TO_ANSWER):
                self._client = self._client or _client(self._url)
                headers, body = self._message(event)
                request = self._client.stream("POST", self._url, content=body, headers=headers)
                async with request as response:
                    status = response.status_code
                    await _drain(response)
        except Exception as error:  # no URL and no receiver may stop the server
            if status is None:
                return f"The request failed ({_cause(error)})."
        if status is None:
            return f"There was no answer within {_TO_ANSWER:g} s."
        if 300 <= status < 400:
            return f"The answer was {status}, and redirects are not followed."
        return None if 200 <= status < 300 else f"The answer was {status}."

    def _message(self, event: StoreEvent) -> tuple[dict[str, str], str]:
        data, now = event.as_json(), datetime.now(UTC)
        body = json.dumps({"type": event.type, "timestamp": data["at"], "data": data})
        headers = {
            "content-type": "application/json",
            "webhook-id": event.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(event.id, now, body),
        }
        return headers, body


def _client(url: str) -> httpx2.AsyncClient:
    """As for a store's URL, only https:// goes through the environment's proxy."""
    is_secure = url.lower().startswith("https:")
    return httpx2.AsyncClient(
        headers={"user-agent": f"kbfs/{RELEASE}"},
        verify=is_secure and _authorities(),
        trust_env=is_secure,
        follow_redirects=False,
        timeout=None,
    )


@functools.cache
def _authorities() -> ssl.SSLContext:
    """Loading them takes tens of milliseconds, in which the server would answer nobody."""
    return httpx2.create_ssl_context()


async def _drain(response: httpx2.Response) -> None:
    """Reads a short body and drops it. Only the status counts, so a slow one is not waited for."""
    with trio.move_on_after(1):
        async with contextlib.aclosing(response.aiter_raw()) as blocks:
            async for _ in blocks:
                if response.num_bytes_downloaded > _LONGEST_BODY:
                    return


def _cause(error: BaseException) -> str:
    """The innermost reason, such as "Connection refused". It may quote the receiver's bytes."""
    for _ in range(10):
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        elif not isinstance(error, ssl.SSLError):
            error = error.__cause__ or error.__context__ or error
    return ascii(str(error) or type(error).__name__)[1:-1][:200]
