"""Adds, lists and removes webhooks."""

import base64
import re
import secrets
from collections.abc import Sequence
from urllib.parse import urlsplit

from kbfs import checks
from kbfs.events import reading
from kbfs.model.errors import Invalid, Unknown
from kbfs.model.events import NewWebhook, WebhookInfo
from kbfs.run.command import author
from kbfs.store import lookups
from kbfs.store.calls import Database
from kbfs.store.messages import WebhookStart

_LONGEST_URL = 2000


async def add_webhook(
    database: Database, url: str, *, base: str | None = None, types: Sequence[str] | None = None
) -> NewWebhook:
    """Has `kbfs serve` post each later event to a URL, or those of one base or of some types.
    Keep the result's `secret`, with which they are signed: it is not shown again."""
    url, wanted = _checked_url(url), reading.Filter.checked(base, types)
    await lookups.check_filters(database, wanted.base, None)
    id, secret = secrets.token_hex(6), f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    sent = await reading.newest(database)
    start = WebhookStart(url=url, secret=secret, base=wanted.base, types=wanted.types, sent=sent)
    await database.add_webhook(id, start, author())
    return NewWebhook(id, url, secret)


async def webhooks(database: Database) -> list[WebhookInfo]:
    """The webhooks, oldest first, with how their deliveries stand."""
    return await database.webhooks()


async def remove_webhook(database: Database, id: str) -> None:
    """Ends a webhook. The events that it has yet to get are not sent."""
    if not await database.remove_webhook(checks.text(id, "id"), author()):
        raise Unknown("There is no webhook with that id; take one from the list of webhooks.")


def _checked_url(url: str) -> str:
    if len(checks.text(url, "url")) > _LONGEST_URL:
        raise Invalid(f"A webhook's URL has at most {_LONGEST_URL:,} characters; shorten it.")
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.port != 0
        is_whole &= bool((parts.hostname or "").encode("idna"))
    except ValueError:
        is_whole = False
    if not is_whole or not url.isprintable() or re.search(r"[ #\\]", url):
        raise Invalid("That is no URL for a webhook; give one such as https://HOST/PATH.")
    if "@" in parts.netloc:
        raise Invalid(
            "A webhook's URL takes no password; have its receiver check the signature instead."
        )
    return url
