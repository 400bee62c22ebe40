"""Commands that look after the store and this machine."""

import importlib
import os
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

import kbfs
from kbfs import settings
from kbfs.cli import output, webhooks
from kbfs.cli.common import given_url, with_store
from kbfs.frontends.daemon import inside
from kbfs.frontends.fuse import mounts, needs
from kbfs.model import phrases, wording
from kbfs.model.errors import Denied, KbfsError

T = TypeVar("T")

_MOST_LAGS = 10  # that `doctor` names


def _private_server() -> settings.PrivateServer:
    inside.refuse_an_agent()
    return settings.private_server()


@click.group()
def db() -> None:
    """Control the private Postgres under KBFS_HOME."""


@db.command()
def start() -> None:
    """Start it, creating it if needed. Other commands do this by themselves."""
    _private_server().start()
    text = f"The private Postgres in {settings.home()} is running."
    output.result({"running": True, "home": str(settings.home())}, text)


@db.command()
def stop() -> None:
    """Stop it. Its data stays."""
    text = "is stopped" if _private_server().stop() else "was not running"
    value = {"running": False, "home": str(settings.home())}
    output.result(value, f"The private Postgres {text}.")


@db.command()
def url() -> None:
    """Start it if needed, and print its owner's URL, password included."""
    address = _private_server().start()
    output.result({"url": address}, address)


@click.command()
@with_store
async def recover(store: "kbfs.AsyncStore") -> None:
    """Turn the journals of dead runs into holds."""
    dead = await store.recover()
    holds = [hold for hold in await store.holds() if hold.run in dead]
    value = {"runs": dead, "holds": [hold.as_json() for hold in holds]}
    output.result(value, f"Found {phrases.count(len(dead), 'dead run')}.")
    for hold in holds:
        output.note(wording.hold_notice(hold))


@click.command()
@with_store
async def check(store: "kbfs.AsyncStore") -> None:
    """Verify every base's tree, versions and content hashes."""
    problems = await store.check()
    value = {"ok": not problems, "problems": [each._asdict() for each in problems]}
    text = "The store is damaged; restore it from a backup:" if problems else "The store is sound."
    output.result(value, text)
    for base, problem in () if output.wants_json() else problems:
        output.say(f"  {base}: {problem}")
    if problems:
        raise click.exceptions.Exit(1)


@click.command()
def doctor() -> int:
    """Check this machine, the store, its upkeep and its webhooks."""
    checks: dict[str, Callable[[], str]] = {
        "fuse": _check_fuse,
        "rights": _check_rights,
        "mounts": _check_mounts,
        "database": _check_database,
        "upkeep": _check_upkeep,
        "webhooks": _check_webhooks,
    }
    results = []
    for name, probe in checks.items():
        try:
            results.append({"check": name, "ok": True, "detail": probe()})
        except KbfsError as error:
            results.append({"check": name, "ok": False, "detail": error.for_shell})
    if output.wants_json():
        output.emit(results)
    else:
        for each in results:
            output.say(f"{'ok  ' if each['ok'] else 'FAIL'}  {each['check']:8}  {each['detail']}")
    return 0 if all(each["ok"] for each in results) else 1


def _check_fuse() -> str:
    needs.check_fuse()
    try:
        importlib.import_module("pyfuse3")
    except ImportError as error:
        raise needs.missing_pyfuse3(str(error)) from None
    return f"{needs.DEVICE} opens, and pyfuse3 loads."


def _check_rights() -> str:
    needs.check_right_to_mount()
    needs.check_temporary_folder()
    try:
        _check_fuse()
    except KbfsError:
        return "This process has the right to mount, but no mount was tried."
    needs.try_mounting()
    return "A trial mount worked."


def _check_mounts() -> str:
    found = mounts.all_mounts()
    if dead := [str(mount.path) for mount in found if mount.is_dead()]:
        raise KbfsError(f"The daemon of {', '.join(dead)} is dead; clear it with `kbfs unmount`.")
    logs = settings.home() / "logs"
    where = f"logs are in {logs}"
    if not os.access(next(filter(os.path.exists, (logs, *logs.parents))), os.W_OK):
        where = f"runs keep no log, as {logs} cannot be written; set KBFS_HOME"
    return f"{phrases.count(len(found), 'live mount')}; {where}."


def _check_database() -> str:
    """It changes nothing: it neither starts the private server nor creates the schema."""
    from kbfs.api.store import needs_upgrade, run_in_store

    address = settings.named_url(given_url())
    if address and settings.is_server(address):
        run_in_store(address, lambda store: store.ping())
        return "The kbfs server answers, and takes the token."
    if not address:
        server = settings.private_server()
        if not server.is_running():
            return f"The private Postgres starts on first use, from {server.binaries()}."
        address = server.url
    if needs_upgrade(address):
        return "Postgres answers; the owner's next command brings the schema up to date."
    return "Postgres answers, and its schema serves this kbfs."


def _ask_as_owner(ask: Callable[["kbfs.AsyncStore"], Awaitable[list[T]]]) -> list[T] | str:
    """The answer, or else why there is none. Like the database's check, it neither starts the
    private server nor upgrades the store."""
    from kbfs.api.store import needs_upgrade, run_in_store

    found: list[T] = []

    async def fetch(store: "kbfs.AsyncStore") -> None:
        found.extend(await ask(store))

    try:
        address = settings.named_url(given_url())
        if not address and (server := settings.private_server()).is_running():
            address = server.url
        if not address or (not settings.is_server(address) and needs_upgrade(address)):
            return "Not checked, as the store is not ready."
        run_in_store(address, fetch)
    except Denied:
        return "Not checked, as only the store's owner may."
    except KbfsError:
        return "Not checked, as the store cannot be used."
    return found


def _check_upkeep() -> str:
    if isinstance(lags := _ask_as_owner(lambda store: store.lags()), str):
        return lags
    lags.sort(key=lambda lag: not lag.is_stuck)
    text = " ".join(lag.sentence for lag in lags[:_MOST_LAGS])
    if len(lags) > _MOST_LAGS:
        text += f" `kbfs upkeep` names {len(lags) - _MOST_LAGS:,} more."
    if any(lag.is_stuck for lag in lags):
        raise KbfsError(text)
    return text or "Nothing is behind or blocked."


def _check_webhooks() -> str:
    if isinstance(found := _ask_as_owner(lambda store: store.webhooks()), str):
        return found
    if troubles := [f"{each.id}: {text}" for each in found if (text := webhooks.trouble(each))]:
        raise KbfsError(" ".join(troubles))
    return f"{phrases.count(len(found), 'webhook')}, and none is failing."


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete kbfs's commands and flags."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "kbfs", "_KBFS_COMPLETE", f"{shell}_source")
