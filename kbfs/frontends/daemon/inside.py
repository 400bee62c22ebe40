"""Which run this process is inside, and so whether it may fall back to the owner's store."""

import os
from pathlib import Path

from kbfs.frontends.daemon import places
from kbfs.model.errors import Denied, KbfsError
from kbfs.variables import MOUNT_VARIABLE

# The runs that this process has started. It is not their agent, even inside their folders.
started: set[str] = set()


def current_run() -> places.Served | None:
    if named := os.environ.get(MOUNT_VARIABLE):
        if run := places.around(Path(named)):
            return run
        raise KbfsError(f"The run at {named}, in which this command was started, has ended.")
    try:
        return places.around(Path.cwd())
    except FileNotFoundError:  # the working folder has been removed, but the shell knows where
        return places.around(Path(os.environ.get("PWD", "/")))


def refuse_an_agent(*, starting_at: Path | None = None) -> None:
    """Raises if this process is inside a run, since its environment may lead to the owner's store.
    The one exception is `starting_at` the folder of a dead run: a restarted container may have that
    as its working folder."""
    run = current_run()
    if not run or run.run in started:
        return
    if not (starting_at and run.path == starting_at.resolve() and run.is_dead()):
        raise Denied(
            f"This is inside the run at {run.path}, whose agent can use only the run's files and "
            "the commands for documents; ask the base's owner, who does this from outside the run."
        )


def database_url(given: str | None) -> str:
    """Returns the store's URL. Inside a run there is no default, so it must be given."""
    from kbfs import settings  # a command that its run answers needs none

    if not given:
        refuse_an_agent()
    return settings.database_url(given)
