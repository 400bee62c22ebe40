"""Describes a tool to a model by its method's signature, and checks a call against that."""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kbfs.model import phrases
from kbfs.model.errors import Invalid

_TYPES = {str: "string", int: "integer", bool: "boolean", Sequence[str]: "array"}
_LARGEST = 2**31 - 1


@dataclass(frozen=True)
class ToolDefinition:
    """One tool, as a model's API takes it."""

    name: str
    description: str
    input_schema: dict[str, Any]
    read_only: bool
    destructive: bool  # it can replace or remove something, though the history keeps that


@dataclass(frozen=True)
class ToolResult:
    """The answer to one call, for the model."""

    text: str
    is_error: bool = False


def define(method: Callable[..., object], *, read_only: bool, destructive: bool) -> ToolDefinition:
    """Builds a tool's definition from a method, whose parameters are `Annotated` with their
    help."""
    properties: dict[str, dict[str, object]] = {}
    for parameter in list(inspect.signature(method).parameters.values())[1:]:
        kind, description = typing.get_args(parameter.annotation)
        properties[parameter.name] = {"type": _TYPES[kind], "description": description}
        if _TYPES[kind] == "array":
            properties[parameter.name] |= {"items": {"type": "string"}, "default": []}
        elif parameter.default is not parameter.empty:
            properties[parameter.name]["default"] = parameter.default
    schema = {
        "type": "object",
        "properties": properties,
        "required": [name for name, each in properties.items() if "default" not in each],
        "additionalProperties": False,
    }
    description = " ".join((method.__doc__ or "").split())
    return ToolDefinition(method.__name__, description, schema, read_only, destructive)


def checked(tool: ToolDefinition, arguments: Mapping[str, object]) -> dict[str, object]:
    """Validates a call's arguments and returns them, less the nulls that models send for
    defaults."""
    properties = tool.input_schema["properties"]
    given = {name: value for name, value in arguments.items() if value is not None}
    takes = f"{tool.name} takes {', '.join(properties)}."
    for name in given.keys() - properties.keys():
        raise Invalid(f"There is no argument `{phrases.shortened(str(name), 60)}`; {takes}")
    for name in tool.input_schema["required"]:
        if name not in given:
            raise Invalid(f"`{name}` is missing; {takes}")
    for name, value in given.items():
        wanted = properties[name]["type"]
        if wanted == "array":
            given[name] = _texts(name, value)
            continue
        if not isinstance(value, str) if wanted == "string" else _TYPES.get(type(value)) != wanted:
            raise Invalid(f"`{name}` must be of the type {wanted}.")
        if isinstance(value, str):
            check_text(name, value)
        elif isinstance(value, int) and not 0 <= value <= _LARGEST:
            raise Invalid(f"`{name}` must be a number from 0 to {_LARGEST:,}.")
    return given


def _texts(name: str, value: object) -> list[str]:
    """Models often send one text where a list is asked for."""
    values = [value] * bool(value) if isinstance(value, str) else value
    if not isinstance(values, list | tuple) or not all(isinstance(each, str) for each in values):
        raise Invalid(f"`{name}` must be a list of strings.")
    return [check_text(name, each) for each in values]


def check_text(name: str, value: str) -> str:
    try:
        if b"\0" not in value.encode():
            return value
    except UnicodeEncodeError:
        pass
    raise Invalid(f"`{name}` has a NUL or half of a surrogate pair, and so is no text; mend it.")
