"""Serves the page until a signal comes."""

import contextlib
import errno
import gc
import re
import secrets
import signal
import socket
from collections.abc import Callable
from functools import partial
from typing import Any, cast
from urllib.parse import urlsplit

import hypercorn
import hypercorn.trio
import trio

from kbfs import AsyncStore, Invalid, KbfsError, settings
from kbfs.api.store import database_of
from kbfs.api.tooling import MCP_MAX_BYTES
from kbfs.events.sending import keep_sending
from kbfs.server.callers import callers_of
from kbfs.server.oauth.provider import Provider
from kbfs.server.oauth.terms import terms_of
from kbfs.upkeep.operations import keep_up
from kbfs.web import connections
from kbfs.web.access import Access, Proxy
from kbfs.web.app import application
from kbfs.web.entrance import Entrance
from kbfs.web.markdown.renderer import Renderer
from kbfs.web.services import Services

DEFAULT_PORT = 8642
_SHORTEST_TOKEN = 16


async def serve(
    store: AsyncStore,
    on_ready: Callable[[str, str | None], None],
    *,
    host: str,
    port: int | None,
    public_url: str | None,
    token: str | None,
    user_header: str | None = None,
    proxy_secret: str | None = None,
    metrics_token: str | None = None,
    sign_out_url: str | None = None,
    rate: int | None = None,
    rest_after: float = 60,
    max_bytes: int = MCP_MAX_BYTES,
    **oauth: str | None,
) -> None:
    """Serves the page. With no port, it takes the usual one, or else any that is free.

    `on_ready` gets the link, and the token if that is new and the link does not have it. `oauth` is
    for `terms_of`.
    """
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise Invalid(f"The token is too easy to guess; give {_SHORTEST_TOKEN} characters or more.")
    if metrics_token is not None and (
        len(metrics_token) < _SHORTEST_TOKEN or metrics_token in (token, proxy_secret)
    ):
        raise Invalid(
            "A scraper's token must open nothing else; set KBFS_METRICS_TOKEN to "
            f"{_SHORTEST_TOKEN} characters or more, other than the token and the proxy's secret."
        )
    if sign_out_url is not None and not re.fullmatch("(https?://|/)[!-~]*", sign_out_url):
        raise Invalid("--sign-out-url takes an address, such as /logout or https://HOST/logout.")
    public = public_url and _origin(public_url)
    proxy = None if user_header is None else _proxy(user_header, proxy_secret, token)
    terms = terms_of(public, **oauth)
    provider = Provider(terms) if terms else None
    if proxy or provider:
        await store.members()  # an agent's credential cannot read them, and says so now
    callers = callers_of(database_of(store), rate, provider)
    listener = _listen(host, port)
    port = listener.getsockname()[1]
    access = Access(
        token or secrets.token_urlsafe(24), host, port, public, proxy, metrics_token, sign_out_url
    )
    entrance = Entrance(access)
    connections.install()
    config = hypercorn.Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.loglevel, config.include_server_header = "WARNING", False
    # Longer than a proxy keeps an idle connection, and than a call waits for Postgres.
    config.keep_alive_timeout, config.graceful_timeout = 90, settings.timeout() + 2
    config.backlog = socket.SOMAXCONN
    with (
        contextlib.closing(Renderer()) as renderer,
        trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
    ):
        services = Services(callers, access, rest_after, max_bytes) if callers else None
        app = cast(Any, application(store, access, entrance, renderer, services))

        gc.freeze()  # or each full collection would pause all callers to go through the libraries
        stopping = trio.Event()

        async def stopped() -> None:
            await anext(signals)
            nursery.cancel_scope.relative_deadline = config.graceful_timeout + 1
            upkeep.cancel()
            stopping.set()

        running = services.running(store) if services else contextlib.nullcontext()
        async with running, trio.open_nursery() as nursery:
            await nursery.start(
                partial(hypercorn.trio.serve, app, config, shutdown_trigger=stopped)
            )
            if provider:
                nursery.start_soon(provider.refresh)  # so that a wrong issuer is logged now
            nursery.start_soon(keep_sending, database_of(store), stopping)
            with trio.CancelScope() as upkeep:
                on_ready(entrance.link(), None if token or entrance.is_direct else access.token)
                await keep_up(database_of(store))


def _proxy(header: str, secret: str | None, token: str | None) -> Proxy:
    if not re.fullmatch("[A-Za-z0-9-]+", header):
        raise Invalid("--user-header takes a header's name, such as X-Forwarded-Email.")
    if secret is None or len(secret) < _SHORTEST_TOKEN or secret == token:
        raise Invalid(
            "Anybody can send that header, so the proxy must prove itself; set KBFS_PROXY_SECRET "
            f"to {_SHORTEST_TOKEN} characters or more, other than the token."
        )
    return Proxy(header, secret)


def _origin(url: str) -> str:
    match = re.fullmatch(r"(https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?)/?", url.lower())
    if not match:
        raise Invalid("The public URL cannot be used; give one with no path, as https://HOST.")
    usual = ":443" if urlsplit(match[1]).scheme == "https" else ":80"
    return match[1].removesuffix(usual)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except (OSError, TypeError) as error:
        if port is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            return _listen(host, 0)
        reason = re.sub(r" \(while .*", "", getattr(error, "strerror", None) or str(error))
        raise KbfsError(
            f"{host}:{port or DEFAULT_PORT} cannot be served ({reason}); give another --port or "
            "--host."
        ) from None
