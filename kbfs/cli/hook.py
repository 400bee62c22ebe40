"""`kbfs hook`, which Claude Code calls after each of the agent's tools."""

import click

from kbfs.cli import hooking


@click.command()
def hook() -> None:
    """Tell Claude Code's agent what was refused, and vouch for what it has read.

    Give this command for the hooks PostToolUse and PostToolUseFailure. It reads the event on
    stdin. Outside a run it does nothing, and it always exits 0.
    """
    hooking.answer()
