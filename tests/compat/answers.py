"""Compares the JSON that two versions of kbfs give for the same work."""

import re
from datetime import datetime

_ID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{16}\b")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[+-]\d\d:\d\d)")
# These fields differ from one process, folder or database to the next.
_LOCAL = {"pid", "log", "url", "home", "detail", "fetched"}
# These fields are sentences for people and agents, which a release may reword.
_PROSE = {"prompt", "notices"}


def steady(value, scene):
    """Masks the ids and times that were made after the scene, and so differ between its copies."""
    if isinstance(value, dict):
        return {
            key: type(each)() if key in _LOCAL else steady(each, scene)
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [steady(each, scene) for each in value]
    if not isinstance(value, str):
        return value
    if _TIME.fullmatch(value) and datetime.fromisoformat(value) > scene.made:
        return "TIME"
    return _ID.sub(lambda found: found[0] if found[0] in scene.ids else "ID", value)


def differences(released, current, where=""):
    """Yields each place where `current` lacks a field of `released`, or has another value."""
    if isinstance(released, dict) and isinstance(current, dict):
        for key, value in released.items():
            if key not in current:
                yield f"{where}.{key} is gone"
            elif key not in _PROSE:
                yield from differences(value, current[key], f"{where}.{key}")
    elif isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        for index, pair in enumerate(zip(released, current, strict=True)):
            yield from differences(*pair, f"{where}[{index}]")
    elif released != current:
        yield f"{where} was {released!r}, and is {current!r}"


def fields(value, where=""):
    """Gives the place and the type of every part of a value."""
    found = {(where, type(value).__name__)}
    if isinstance(value, dict):
        found.update(*(fields(each, f"{where}.{key}") for key, each in value.items()))
    elif isinstance(value, list):
        found.update(*(fields(each, f"{where}[]") for each in value))
    return found
