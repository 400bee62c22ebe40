"""Turns what asyncpg and the network raise into kbfs's errors."""

import errno
import functools
import json
from collections.abc import Callable
from urllib.parse import parse_qs, urlsplit

import asyncpg

from kbfs.core import errors
from kbfs.core.remedies import Remedy

# Raised by the store's own functions, with a message meant for the user.
_BY_CODE: dict[str, Callable[[str], errors.KbfsError]] = {
    "KB001": errors.Changed,
    "KB002": errors.Denied,
    "KB003": errors.Held,
    "KB004": errors.TooLarge,
    "KB005": errors.Unknown,
    "KB006": functools.partial(errors.Errno, errno.ENAMETOOLONG),
}
_UNIQUE_VIOLATION = "23505"
# Connection trouble, a server that is stopping or starting, a deadlock, and a full server.
_PASSING = ("08", "57P", "40", "53300")


def address(url: str) -> str:
    """Says where a URL points, without its password."""
    try:
        parts = urlsplit(url)
        host = parse_qs(parts.query).get("host", [parts.hostname or "the default socket"])[0]
        # An unescaped "/", "?" or "#" in a password makes its start look like a port.
        if "@" not in parts.path + parts.query + parts.fragment:
            return f"{host}:{parts.port}" if parts.port else host
    except ValueError:
        pass
    return "the address in the URL"


def bad_url() -> errors.KbfsError:
    return errors.KbfsError(
        "The database URL is not valid; write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with special characters percent-encoded."
    )


def translate(error: Exception, url: str) -> errors.KbfsError:
    code = getattr(error, "sqlstate", None) or ""
    text = getattr(error, "message", None) or str(error) or "no answer in time"
    if code in _BY_CODE:
        facts = json.loads(getattr(error, "detail", None) or "{}")
        if remedy := Remedy.__members__.get(facts.get("remedy", "")):
            return _BY_CODE[code](facts["cause"]).advising(remedy, **facts["details"])
        return _BY_CODE[code](text)
    if code == _UNIQUE_VIOLATION:
        return errors.Changed("The name was taken meanwhile; try again.")
    if isinstance(error, asyncpg.InvalidSchemaNameError):
        return errors.KbfsError("The database has no kbfs schema; run any command as its owner.")
    if code == "42501":
        return errors.Denied(
            f"This credential may not do that ({text}); use the URL of the store's owner."
        )
    if code.startswith(("28", "3D")):
        return errors.Denied(
            f"Postgres at {address(url)} refused the connection ({text}); check the database URL."
        )
    if isinstance(error, asyncpg.DataError):
        return errors.KbfsError(f"Postgres cannot take that value ({text}); check the arguments.")
    if not code or code.startswith(_PASSING):
        if isinstance(error, OSError) and error.strerror:
            text = error.strerror
        return errors.Unavailable(
            f"Postgres at {address(url)} cannot be reached ({text}); "
            "check that it is running and that the database URL is right."
        )
    return errors.KbfsError(f"Postgres failed ({text}); see its log for the cause.")
