"""What all commands share. Heavy modules are imported inside the commands that need them, so that
`mount` and `unmount`, which every turn pays for, start quickly."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click

import kbfs
from kbfs.cli import output
from kbfs.frontends.daemon import inside, places
from kbfs.model.errors import Errno, Invalid
from kbfs.model.names import Ref
from kbfs.variables import HIDDEN_URL_VARIABLE

F = TypeVar("F", bound=Callable[..., Any])

_URL = "kbfs.database_url"

# Where no server runs, these end with a little upkeep. The others only read, or are part of an
# agent's turn, or change settings that the owner may want to look at before anything acts on them.
_WITH_UPKEEP = {
    *("import", "put", "rm", "mv", "empty", "restore", "undo"),
    *("resolve", "confirm", "dismiss", "approve", "reject"),
}

FOLDER = click.Path(path_type=Path, readable=False)
NUMBER = click.IntRange(0, 2**31 - 1)
REVISION = click.IntRange(0, 2**63 - 1)


class RefType(click.ParamType[Ref]):
    """An argument of the form BASE/PATH."""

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


def as_unicode(argument: str) -> str:
    """Under an ASCII locale, accents arrive as undecoded bytes, which no text would match."""
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise click.BadParameter("It is not UTF-8; write it without accents.") from None


def as_terms(_: click.Context, __: click.Parameter, terms: tuple[str, ...]) -> tuple[str, ...]:
    terms = tuple(map(as_unicode, terms))
    for term in terms:
        if not any(map(str.isalnum, term)):
            raise click.BadParameter(f'"{term}" has no letter or digit, so it would match nothing.')
    return terms


def _as_moment(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    from kbfs.model import moments

    if text is not None:
        try:
            moments.when(text := as_unicode(text))
        except Invalid as error:
            raise click.BadParameter(str(error)) from None
    return text


def at_option(purpose: str, flag: str = "--at") -> Callable[[F], F]:
    """An option that names a moment in a base's past."""
    told = f"{purpose} A snapshot, a time, a revision, or a run for its start."
    return click.option(flag, metavar="MOMENT", callback=_as_moment, help=told)


def shared_options(function: F) -> F:
    """Adds the options that every command takes, before or after its name."""
    url = click.option(
        "--database-url",
        metavar="URL",
        expose_value=False,
        callback=_remember(_URL),
        help="The store. Default: $KBFS_URL, $KBFS_DATABASE_URL, or else a private Postgres.",
    )
    json = click.option(
        "--json",
        is_flag=True,
        expose_value=False,
        callback=_remember(output.JSON),
        help="Print one JSON value on stdout.",
    )
    return url(json(function))


def given_url() -> str | None:
    """The URL of --database-url."""
    meta = click.get_current_context().meta
    if hidden := os.environ.pop(HIDDEN_URL_VARIABLE, None):
        meta[HIDDEN_URL_VARIABLE] = hidden
    return meta.get(_URL) or meta.get(HIDDEN_URL_VARIABLE)


def hide_url() -> None:
    """A command that stays starts over with its URL out of `ps`."""
    if url := click.get_current_context().meta.get(_URL):
        from kbfs.frontends.daemon import spawning

        spawning.discard()
        arguments = sys.orig_argv
        end = arguments.index("--") if "--" in arguments else len(arguments)
        drop = ("--database-url", url, f"--database-url={url}")
        kept = [each for each in arguments[:end] if each not in drop] + arguments[end:]
        os.execve(sys.executable, kept, os.environ | {HIDDEN_URL_VARIABLE: url})


def current_mount() -> places.Served | None:
    """The run that this command is in, unless it was pointed at a store."""
    return None if given_url() else inside.current_run()


def with_store(function: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Runs an async command, with the API's store as its first argument."""

    @functools.wraps(function)
    def command(**options: Any) -> None:
        in_store(functools.partial(function, **options))

    return command


def with_documents(function: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Like `with_store`. But inside a run, it acts as that run."""

    @functools.wraps(function)
    def command(**options: Any) -> None:
        work = functools.partial(function, **options)
        if run := current_mount():
            from kbfs.api.in_run import RunDocuments

            _without_a_loop(work(RunDocuments(run)))
        else:
            in_store(work)

    return command


def _without_a_loop(work: Coroutine[Any, Any, None]) -> None:
    """A request to a run's daemon blocks and never suspends, so one step is the whole work."""
    with contextlib.closing(work), contextlib.suppress(StopIteration):
        work.send(None)
        raise RuntimeError("A command inside a run has waited for an event loop.")


def in_store(work: Callable[["kbfs.AsyncStore"], Coroutine[Any, Any, None]]) -> None:
    from kbfs.api.store import run_in_store

    context = click.get_current_context()

    async def with_upkeep(store: "kbfs.AsyncStore") -> None:
        from kbfs.cli import upkeep

        await work(store)
        sys.stdout.flush()
        await upkeep.after_a_change(store)

    keeps_up = context.command.name in _WITH_UPKEEP and not context.params.get("dry_run")
    run_in_store(given_url(), with_upkeep if keeps_up else work)


def needs_yes(what: str) -> Callable[[F], F]:
    def check(context: click.Context, _: click.Parameter, value: bool) -> None:
        if not value and not context.resilient_parsing:
            raise click.UsageError(f"This {what}; add --yes to go ahead.")

    return click.option("--yes", is_flag=True, expose_value=False, callback=check, help="Go ahead.")
