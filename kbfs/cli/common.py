"""What all commands share. Heavy modules are imported inside the commands that need them, so that
`mount` and `unmount`, which every turn pays for, start quickly."""

import functools
import os
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kbfs import settings
from kbfs.core.errors import Errno
from kbfs.core.names import Ref
from kbfs.daemon import places

if TYPE_CHECKING:
    from kbfs.store.database import Database

F = TypeVar("F", bound=Callable[..., Any])

_URL = "kbfs.database_url"
_JSON = "kbfs.json"

FOLDER = click.Path(path_type=Path, readable=False)
NUMBER = click.IntRange(0, 2**31 - 1)
REVISION = click.IntRange(0, 2**63 - 1)


class RefType(click.ParamType[Ref]):
    name = "ref"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Ref:
        try:
            return Ref.parse(value)
        except Errno as error:
            self.fail(str(error), param, ctx)


REF = RefType()


def _remember(key: str) -> Callable[[click.Context, click.Parameter, Any], None]:
    def callback(context: click.Context, _: click.Parameter, value: Any) -> None:
        if value:
            context.meta[key] = value

    return callback


def shared_options(function: F) -> F:
    """They are accepted before and after the command's name."""
    url = click.option(
        "--database-url",
        metavar="URL",
        expose_value=False,
        callback=_remember(_URL),
        help="The store. Default: $KBFS_DATABASE_URL, or else a private Postgres.",
    )
    json = click.option(
        "--json",
        is_flag=True,
        expose_value=False,
        callback=_remember(_JSON),
        help="Print one JSON value on stdout.",
    )
    return url(json(function))


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get(_JSON))


def given_url() -> str | None:
    return click.get_current_context().meta.get(_URL)


def current_mount() -> places.Served | None:
    """The run that this command is in, unless it was pointed at a store."""
    folder = Path(os.environ.get(settings.MOUNT_VARIABLE) or ".")
    return None if given_url() else places.around(folder)


def database_url() -> str:
    return settings.database_url(given_url())


def with_store(function: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Runs an async command, with the store as its first argument."""

    @functools.wraps(function)
    def command(**options: Any) -> None:
        in_store(functools.partial(function, **options))

    return command


def in_store(work: Callable[["Database"], Coroutine[Any, Any, None]]) -> None:
    import trio

    from kbfs.store.schema import open_store

    async def main(url: str) -> None:
        async with open_store(url, settings.timeout()) as database:
            await work(database)

    trio.run(main, database_url())


async def check_filters(database: "Database", base: str | None, run: str | None) -> None:
    """An empty list would pass for good news."""
    from kbfs.store import history
    from kbfs.store.reader import Reader

    if base is not None:
        await Reader.open(database, base)
    if run is not None:
        await history.run(database, run)


def needs_yes(what: str) -> Callable[[F], F]:
    def check(context: click.Context, _: click.Parameter, value: bool) -> None:
        if not value and not context.resilient_parsing:
            raise click.UsageError(f"This {what}; add --yes to go ahead.")

    return click.option("--yes", is_flag=True, expose_value=False, callback=check, help="Go ahead.")
