"""The `kbfs` command."""

import gc
import io
import os
import sys

import click

from kbfs import __version__
from kbfs.cli import output
from kbfs.cli.catalogue import Catalogue
from kbfs.cli.common import shared_options
from kbfs.model.errors import KbfsError


@click.group(cls=Catalogue, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kbfs")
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


def main() -> None:
    gc.set_threshold(50_000, 20, 100)  # imports and listings make many objects, and little garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # An ASCII locale means that none was set, and the terminal most likely reads UTF-8.
            encoding = "utf-8" if stream.encoding == "ascii" else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        code = kbfs.main(prog_name="kbfs", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        code = error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "kbfs"
        output.note(f"kbfs: {error.format_message()} See `{command} --help`.")
        code = error.exit_code
    except KbfsError as error:
        output.note(f"kbfs: {error.for_shell}")
        code = error.exit_code
    except click.Abort:
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails again
        code = 1
    except OSError as error:
        about = f" for {os.fsdecode(error.filename)}" if error.filename else ""
        output.note(
            f'kbfs: The system reported "{error.strerror}"{about}; mend that and try again.'
        )
        code = 1
    gc.freeze()  # spares the collections at exit
    sys.exit(code)
