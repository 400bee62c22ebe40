"""Prints, as JSON, what callers of this interpreter's kbfs can depend on.

It names no internal module, so the same script reads the released kbfs and the current one.
"""

import dataclasses
import inspect
import json
import runpy
import sys
from unittest import mock

import click
from starlette.applications import Starlette

import kbfs

SAMPLES = {"message": "m", "errno": 2, "rule": "r", "line": 3, "path": "p"}
SAMPLES |= {"conflict": 4, "version": 5, "text": b"t"}


class Seen(BaseException):
    """Ends a command once it has built the object that is wanted."""


def shown(default):
    return "a function" if inspect.isfunction(default) else repr(default)


def parameters(function):
    return [
        {
            "name": each.name,
            "kind": each.kind.name,
            "default": None if each.default is each.empty else shown(each.default),
        }
        for each in inspect.signature(function).parameters.values()
    ]


def members(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


def exception(kind):
    wanted = inspect.signature(kind).parameters.values()
    error = kind(*(SAMPLES[each.name] for each in wanted if each.default is each.empty))
    return {
        "bases": [
            base.__name__
            for base in kind.__mro__
            if base.__module__ == "builtins" or base.__name__ in kbfs.__all__
        ],
        "attributes": members(error),
        "codes": [error.errno, error.exit_code],
    }


def called_with(owner, method, *arguments):
    """Runs the kbfs command until it calls that method, and gives the call's arguments."""
    with (
        mock.patch.object(owner, method, autospec=True, side_effect=Seen) as spy,
        mock.patch.object(sys, "argv", ["kbfs", *arguments]),
    ):
        try:
            runpy.run_module("kbfs", run_name="__main__")
        except* Seen:
            pass
    return spy.call_args


def commands(command, path=()):
    options, arguments = {}, []
    for each in command.params:
        facts = {
            "required": each.required,
            "takes": [each.nargs, each.multiple, getattr(each, "is_flag", False)],
            "choices": list(getattr(each.type, "choices", ())),
        }
        if isinstance(each, click.Argument):
            arguments.append(facts)
        else:
            options |= dict.fromkeys(each.opts + each.secondary_opts, facts)
    is_group = isinstance(command, click.Group)
    runs = not is_group or command.invoke_without_command
    found = {" ".join(path): {"options": options, "arguments": arguments, "runs": runs}}
    context = click.Context(command)
    for name in command.list_commands(context) if is_group else ():
        found |= commands(command.get_command(context, name), (*path, name))
    return found


def routes():
    built = called_with(Starlette, "__init__", "serve", "--port=0").kwargs["routes"]
    return [f"{how} {each.path}" for each in built for how in getattr(each, "methods", ["MOUNT"])]


public = {name: getattr(kbfs, name) for name in kbfs.__all__}
classes = {name: each for name, each in public.items() if isinstance(each, type)}
records = {name: each for name, each in classes.items() if dataclasses.is_dataclass(each)}
tuples = {name: each for name, each in classes.items() if issubclass(each, tuple)}
errors = {name: each for name, each in classes.items() if issubclass(each, Exception)}
functions = {name: each for name, each in public.items() if inspect.isfunction(each)}
objects = {name: each for name, each in classes.items() if name not in records | tuples | errors}
methods = {
    f"{name}.{member}": getattr(each, member)
    for name, each in objects.items()
    for member in members(each)
    if inspect.isfunction(getattr(each, member))
}
surface = {
    "names": {name: members(each) if name in objects else [] for name, each in public.items()},
    "tuples": {name: each._fields for name, each in tuples.items()},
    "records": {name: [f.name for f in dataclasses.fields(each)] for name, each in records.items()},
    "exceptions": {name: exception(each) for name, each in errors.items()},
    "calls": {name: parameters(each) for name, each in (functions | errors | methods).items()},
    "commands": commands(called_with(click.Command, "main").args[0]),
    "routes": routes(),
}
print(json.dumps(surface))
