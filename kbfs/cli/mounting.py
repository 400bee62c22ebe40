"""Commands that start, watch and end a run."""

import dataclasses
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

import kbfs
from kbfs.cli import output, turns
from kbfs.cli.common import FOLDER, F, given_url, hide_url
from kbfs.frontends.daemon import client
from kbfs.model.errors import KbfsError

_FORWARDED = (
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
_ID = click.IntRange(0, 2**32 - 2)


def _run_options(function: F) -> F:
    for option in (
        click.option("--gid", type=_ID, metavar="GID", help="The group of the files."),
        click.option("--uid", type=_ID, metavar="UID", help="As root: serve this user."),
        click.option("--label", help="A note kept with the run, such as a conversation id."),
        click.option("--trust-reads", is_flag=True, help="Every read moves the basis."),
        click.option("--live", is_flag=True, help="With --copy: bring in others' changes."),
        click.option("--copy", is_flag=True, help="Work on plain files, with no FUSE."),
    ):
        function = option(function)
    return function


@click.command()
@click.argument("agent")
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--foreground", is_flag=True, help="Stay until the run ends, and report.")
@_run_options
def mount(agent: str, folder: Path, foreground: bool, **options: Any) -> int:
    """Start a run: DIR gets one folder for each base linked to AGENT."""
    from kbfs.frontends.daemon import starting  # `status` starts sooner without it

    if foreground:
        hide_url()
    daemon = starting.start(agent, folder, given_url(), tied=foreground, **options)
    if foreground:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: daemon.stop())
    text = f"Run {daemon.ready['run']}: {', '.join(daemon.ready['bases'])} at {folder}."
    output.result(daemon.ready, text)
    if not foreground:
        return 0
    sys.stdout.flush()
    report = daemon.wait()
    turns.tell(report, output.note)
    return report.exit_code


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
def unmount(folder: Path) -> int:
    """End the run at DIR: reconcile its journal, and report."""
    return turns.unmount(folder, as_json=output.wants_json())


@click.command()
@click.argument("agent")
@click.option("--at", "folder", metavar="DIR", type=FOLDER, required=True, help="Where to mount.")
@click.argument("command", metavar="-- CMD...", nargs=-1, required=True)
@_run_options
def run(agent: str, folder: Path, command: tuple[str, ...], **options: Any) -> int:
    """Mount, run CMD in DIR, and unmount.

    Exits with CMD's code, or if that is 0, with unmount's. With --json, CMD's output goes to
    stderr.
    """
    from kbfs.api import mounting

    hide_url()
    early: list[int] = []
    for number in _FORWARDED:
        signal.signal(number, lambda number, _: early.append(number))
    code = None
    try:
        with mounting.mount(agent, folder, database_url=given_url(), **options) as live:
            code = _execute(command, live, options["uid"], options["gid"], early)
    except KbfsError as error:
        output.note(f"kbfs: {error.for_shell}")
        return code or error.exit_code
    turns.tell(live.report, output.note, as_json=output.wants_json())
    return code or live.report.exit_code


def _execute(
    command: tuple[str, ...], live: "kbfs.Run", uid: int | None, gid: int | None, early: list[int]
) -> int:
    """Returns the exit code as a shell would. `early` collects signals until the command runs."""
    other_user = uid not in (None, os.geteuid())
    try:
        child = subprocess.Popen(
            command,
            cwd=live.path,
            env=live.env() | {"PWD": str(live.path)},
            stdout=sys.stderr if output.wants_json() else None,
            user=uid if other_user else None,
            group=(uid if gid is None else gid) if other_user else None,
            extra_groups=[] if other_user else None,
        )
    except OSError as error:
        output.note(f"kbfs: {command[0]} cannot be run ({error.strerror}); check its name.")
        return 127 if isinstance(error, FileNotFoundError) else 126

    def forward(number: int, _: object) -> None:
        # A terminal sends these to the command itself, and twice would mean something else.
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _owns_terminal():
            child.send_signal(number)

    for number in _FORWARDED:
        signal.signal(number, forward)
    for pending in early:
        child.send_signal(pending)
    code = child.wait()
    return 128 - code if code < 0 else code


def _owns_terminal() -> bool:
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--new", is_flag=True, help="Only what has not been told by --new before.")
def status(folder: Path, new: bool) -> int:
    """Show a live run's conflicts, holds and pending journal."""
    return turns.status(folder, new=new, as_json=output.wants_json())


@click.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
def checkpoint(folder: Path) -> int:
    """Reconcile a live run's journal now, and let the run go on.

    Others then see its renames and deletions. Listing safety counts the whole run.
    """
    done = client.checkpoint(folder)
    lines = [
        f"Run {done.run}: {done.renamed:,} renamed, {done.deleted:,} deleted, "
        f"{done.refused:,} refused, {done.waiting:,} waiting.",
        *done.notices,
        *(f"Proposal {each} waits for review." for each in done.proposals),
        *[f"`kbfs status {folder}` says what was refused."] * bool(done.refused),
    ]
    if output.wants_json():
        output.emit(dataclasses.asdict(done))
    else:
        output.say_lines("".join(f"{line}\n" for line in lines))
    return done.exit_code
