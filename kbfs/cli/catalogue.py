"""Every command, by its job. A command's module is loaded only when it is asked for, since each
turn pays for the start of `mount` and of `unmount`."""

import importlib
import keyword
from collections import UserDict
from collections.abc import Iterator
from typing import Any

import click

from kbfs.cli import examples
from kbfs.cli.common import shared_options

# For each job: the modules of this package, with the commands that each has for it, by their
# functions' names.
_JOBS = {
    "Set up": {
        "bases": "base",
        "links": "link unlink agent prompt",
        "members": "member",
        "tokens": "token",
    },
    "Run an agent": {
        "mounting": "mount unmount run status checkpoint",
        "tooling": "mcp",
        "hook": "hook",
    },
    "Work with documents": {
        "documents": "import export ls cat put rm mv empty",
        "distilling": "distill",
    },
    "Find": {"grepping": "grep", "searching": "search index", "unread": "extract"},
    "Decide": {"decisions": "conflicts holds", "proposals": "proposals", "serving": "serve"},
    "Be told": {"events": "events", "webhooks": "webhook"},
    "Look back, and take back": {
        "history": "runs log blame diff trash",
        "recovery": "restore undo",
        "snapshots": "snapshot",
    },
    "Look after the store": {
        "upkeep": "upkeep",
        "recovery": "gc purge",
        "redacting": "redact",
        "machine": "db recover check doctor completion",
    },
}


class _Commands(UserDict[str, click.Command]):
    """A mapping that has every name from the start, and loads a command at its first use."""

    def __init__(self) -> None:
        super().__init__()
        self._homes = {
            name: module
            for modules in _JOBS.values()
            for module, names in modules.items()
            for name in names.split()
        }

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)

    def __contains__(self, name: object) -> bool:
        return name in self._homes

    def __missing__(self, name: str) -> click.Command:
        module = importlib.import_module(f"kbfs.cli.{self._homes[name]}")
        command: click.Command = getattr(module, f"{name}_" if keyword.iskeyword(name) else name)
        for each in (command, *getattr(command, "commands", {}).values()):
            shared_options(each)
        examples.attach(command)
        self.data[name] = command
        return command


class Catalogue(click.Group):
    """The top command. Its help lists the others by job."""

    def __init__(self, **options: Any) -> None:
        super().__init__(commands=_Commands(), **options)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, self.commands))
        for job, modules in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [
                        (name.ljust(widest), self.commands[name].get_short_help_str(100))
                        for name in " ".join(modules.values()).split()
                    ]
                )
