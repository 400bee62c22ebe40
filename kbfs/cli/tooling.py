"""`kbfs mcp`."""

import contextlib
import dataclasses
import json
import os
import signal
from functools import partial

import click

from kbfs import settings
from kbfs.api import waiting
from kbfs.api.tooling import MAX_BYTES_RANGE, MCP_MAX_BYTES, tools
from kbfs.cli import libraries, output
from kbfs.cli.common import given_url, hide_url
from kbfs.cli.turns import tell
from kbfs.variables import URL_VARIABLE


@click.command()
@click.argument("agent")
@click.option("--label", help="A note kept with the run, such as a conversation id.")
@click.option(
    "--checkpoint-after",
    "idle",
    type=click.FloatRange(0, 86400),
    default=30,
    metavar="SECONDS",
    help="Publish moves and deletions after this long with no call. Default: 30; 0 is never.",
)
@click.option(
    "--max-bytes",
    type=click.IntRange(*MAX_BYTES_RANGE),
    default=MCP_MAX_BYTES,
    metavar="BYTES",
    help="Bound each answer. It must be below what the client cuts off. Default: 9000.",
)
def mcp(agent: str, label: str | None, idle: float, max_bytes: int) -> int:
    """Serve one run of AGENT as MCP tools, on stdin and stdout.

    The run ends when stdin closes or on SIGTERM, and its report goes to stderr.
    """
    libraries.require("mcp")
    hide_url()
    # A signal handler can take no lock, so it wakes this thread through a pipe.
    woken, wake = os.pipe()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: os.write(wake, b"."))
    import trio

    from kbfs.mcp.stdio import serve

    if not settings.named_url(url := given_url()):
        output.note(
            f"kbfs: The store is the private Postgres in {settings.home()}. Clients pass on few "
            f'variables, so for another store, set {URL_VARIABLE} in this server\'s "env".'
        )
    with tools(agent, database_url=url, label=label, max_bytes=max_bytes) as run:
        # In a thread, as the SDK's wait for stdin cannot be cancelled.
        serving = waiting.in_thread(partial(trio.run, serve, run, idle))
        serving.add_done_callback(lambda _: os.write(wake, b"."))
        os.read(woken, 1)
    with contextlib.suppress(BrokenPipeError):  # the client has gone
        if serving.done() and (error := serving.exception()):
            output.note(f"kbfs: The connection to the client failed: {error!r}")
        if output.wants_json():
            output.note(json.dumps(dataclasses.asdict(run.report)))
        else:
            tell(run.report, output.note)
    return run.report.exit_code
