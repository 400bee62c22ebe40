"""`kbfs serve`."""

import os
import sys
from collections.abc import Callable
from typing import Any

import click

import kbfs
from kbfs import settings
from kbfs.api.tooling import MAX_BYTES_RANGE, MCP_MAX_BYTES
from kbfs.cli import libraries, output
from kbfs.cli.common import hide_url, in_store
from kbfs.variables import SERVER_VARIABLE, URL_VARIABLE


def _oauth_option(name: str, metavar: str, help: str) -> Callable[[Any], Any]:
    variable = f"KBFS_OAUTH_{name.upper()}"
    return click.option(f"--oauth-{name}", name, metavar=metavar, envvar=variable, help=help)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Default: 8642, if free.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Default: 127.0.0.1.")
@click.option("--public-url", metavar="URL", help="Where a proxy in front of it is reached.")
@click.option("--author", metavar="NAME", help="Whose changes they are. Default: you (web).")
@click.option(
    "--user-header", metavar="NAME", help="The header in which a proxy names the signed-in person."
)
@click.option(
    "--sign-out-url", metavar="URL", help="Where the proxy signs out. Default: /oauth2/sign_out."
)
@click.option(
    "--rate",
    type=click.IntRange(1),
    metavar="N",
    help="Requests a second, for each token. Default: 500.",
)
@click.option(
    "--rest-after",
    type=click.FloatRange(0.1, 3600),
    default=60,
    metavar="SECONDS",
    help="End a conversation's run after this long with no call. Default: 60.",
)
@click.option(
    "--max-bytes",
    type=click.IntRange(*MAX_BYTES_RANGE),
    default=MCP_MAX_BYTES,
    metavar="BYTES",
    help="Bound each answer at /mcp, below what its clients cut off. Default: 9000.",
)
@_oauth_option("issuer", "URL", "The identity provider whose access tokens name people.")
@_oauth_option("audience", "TEXT", "Whom those must be for. Default: PUBLIC_URL/mcp.")
@_oauth_option("claim", "NAME", "The claim that names the person. Default: email.")
@_oauth_option("scopes", "TEXT", "What clients should ask for. Default: openid email.")
def serve(author: str | None, **options: Any) -> None:
    """Serve the web page, and the store to clients with tokens. Print the page's URL.

    Clients take this address as $KBFS_URL, with a token from `kbfs token create`. MCP clients
    take the same token at /mcp.

    Whoever has the page's token can do all that you can. The token is new each time, unless
    $KBFS_SERVE_TOKEN gives one. Behind a proxy, it is not in the URL. With --user-header, people
    need no token, and get the bases that `kbfs member` has given them. The proxy must also send
    $KBFS_PROXY_SECRET. $KBFS_METRICS_TOKEN opens only /metrics.

    With --oauth-issuer, MCP clients sign people in at your identity provider, and act with their
    roles. Each of those options has a variable, such as $KBFS_OAUTH_ISSUER.
    """
    libraries.require("serve")
    from kbfs.web import server

    hide_url()

    def tell(url: str, token: str | None) -> None:
        output.result({"url": url, "token": token}, url)
        sys.stdout.flush()
        output.note("Open that link in a browser. Ctrl-C stops the page.")
        if token and not output.wants_json():
            output.note(f"If the page asks for the token, it is {token}")

    async def work(store: "kbfs.AsyncStore") -> None:
        store = store.acting_as(f"{settings.user()} (web)" if author is None else author)
        token = os.environ.get("KBFS_SERVE_TOKEN") or None
        secret = os.environ.get("KBFS_PROXY_SECRET") or None
        metrics = os.environ.get("KBFS_METRICS_TOKEN") or None
        await server.serve(
            store, tell, token=token, proxy_secret=secret, metrics_token=metrics, **options
        )

    # Its clients' variable may be set beside its own, and would send it to itself.
    if os.environ.get(URL_VARIABLE):
        os.environ.pop(SERVER_VARIABLE, None)
    in_store(work)
