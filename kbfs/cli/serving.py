"""`kbfs serve`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from kbfs import settings
from kbfs.cli import libraries, output
from kbfs.cli.common import hide_url, in_store, shared_options, wants_json

if TYPE_CHECKING:
    from kbfs.api.store import AsyncStore


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Default: 8642, if free.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Default: 127.0.0.1.")
@click.option("--public-url", metavar="URL", help="Where a proxy in front of it is reached.")
@click.option("--author", metavar="NAME", help="Whose changes they are. Default: you (web).")
@click.option(
    "--user-header", metavar="NAME", help="The header in which a proxy names the signed-in person."
)
@shared_options
def serve(author: str | None, **options: Any) -> None:
    """Serve the web page, and print its URL.

    Whoever has the token in that URL can do all that you can. It is new each time, unless
    $KBFS_SERVE_TOKEN gives one. With --user-header, people need no token, and get the bases that
    `kbfs member` has given them. The proxy must also send $KBFS_PROXY_SECRET.
    """
    libraries.require("serve")
    from kbfs.web import server

    hide_url()

    def tell(url: str) -> None:
        output.result(wants_json(), {"url": url}, url)
        sys.stdout.flush()
        output.note("Open that link in a browser. Ctrl-C stops the page.")

    async def work(store: "AsyncStore") -> None:
        store = store.acting_as(f"{settings.user()} (web)" if author is None else author)
        token = os.environ.get("KBFS_SERVE_TOKEN") or None
        secret = os.environ.get("KBFS_PROXY_SECRET") or None
        await server.serve(store, tell, token=token, proxy_secret=secret, **options)

    in_store(work)


COMMANDS = (serve,)
