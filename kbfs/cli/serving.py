"""`kbfs serve`."""

import os
import sys
from typing import TYPE_CHECKING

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
@shared_options
def serve(port: int | None, host: str, public_url: str | None, author: str | None) -> None:
    """Serve the web page, and print its URL.

    Whoever has the token in that URL can do all that you can. It is new each time, unless
    $KBFS_SERVE_TOKEN gives one.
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
        await server.serve(store, tell, host=host, port=port, public_url=public_url, token=token)

    in_store(work)


COMMANDS = (serve,)
