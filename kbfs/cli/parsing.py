"""The top command, which parses the arguments and calls the command that they name."""

import click

from kbfs.cli import output
from kbfs.cli.catalogue import Catalogue
from kbfs.cli.common import shared_options
from kbfs.model.schema import RELEASE


@click.group(cls=Catalogue, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(RELEASE, prog_name="kbfs")
@shared_options
def kbfs() -> None:
    """Knowledge bases in Postgres, as ordinary folders that never lose an edit.

    \b
      kbfs import handbook ./docs
      kbfs link writer handbook
      kbfs mount writer /kb
      kbfs unmount /kb
      kbfs conflicts

    REF is BASE/PATH. Exit codes: 0 done, 1 failed, 2 wrong usage, 3 refused or done with open
    conflicts or holds.
    """


def run() -> int | None:
    """Gives the exit code."""
    try:
        code: int | None = kbfs.main(prog_name="kbfs", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "kbfs"
        output.note(f"kbfs: {error.format_message()} See `{command} --help`.")
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    return code
