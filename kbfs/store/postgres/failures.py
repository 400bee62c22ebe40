"""Turns what asyncpg and the network raise into kbfs's errors."""

import errno
import functools
import json
import re
import ssl
from collections.abc import Callable

import asyncpg

from kbfs.model import errors
from kbfs.model.errors import Remedy
from kbfs.store.postgres.url import NO_CHANNEL_BINDING, Host, Target

KINDS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

# Raised by the store's own functions, with a message meant for the user.
_BY_CODE: dict[str, Callable[[str], errors.KbfsError]] = {
    "KB001": errors.Changed,
    "KB002": errors.Denied,
    "KB003": errors.Held,
    "KB004": errors.TooLarge,
    "KB005": errors.Unknown,
    "KB006": functools.partial(errors.Errno, errno.ENAMETOOLONG),
    "KB008": errors.OverQuota,
    "KB009": errors.Refused,
}
_UNIQUE_VIOLATION = "23505"
_NOT_READ_COMMITTED = "KB007"
_SERIALIZATION_FAILURE = "40001"
# Connection trouble, a server that is stopping or starting, a deadlock, a full server, and a
# transaction that was ended while this process was paused.
_PASSING = ("08", "57P", "40", "53300", "25P03")
# PgBouncer gives all its errors the code of connection trouble, so only their words tell.
_POOLER_REFUSES = re.compile(
    "authentication failed|login rejected|no such (user|database)|unsupported startup parameter"
    "|SSL required|not allowed$",
    re.IGNORECASE,
)
_OF_FILES = (
    FileNotFoundError,
    PermissionError,
    IsADirectoryError,
    NotADirectoryError,
    ssl.SSLError,
)
_TIME_LIMIT = re.compile("due to (statement|lock|transaction) timeout")


def is_from_isolation(error: Exception) -> bool:
    return getattr(error, "sqlstate", None) in (_NOT_READ_COMMITTED, _SERIALIZATION_FAILURE)


def is_from_a_default(error: Exception) -> bool:
    """Whether the database's default isolation level, or one of its time limits, is the cause."""
    return is_from_isolation(error) or bool(_TIME_LIMIT.search(str(error)))


def standby(where: str) -> errors.Unavailable:
    return errors.Unavailable(
        f"Postgres at {where} is a read-only standby; wait for a failover to end, or name the "
        "primary in the database URL."
    )


def of_connecting(error: Exception, target: Target, host: Host) -> errors.KbfsError:
    where = target.where(host)
    if isinstance(error, ssl.SSLCertVerificationError):
        why = f"{NO_CHANNEL_BINDING}. " if target.wants_channel_binding else ""
        return errors.KbfsError(
            f"{why}The certificate of Postgres at {where} is not trusted ({error.verify_message}); "
            "name its authority's file in sslrootcert, and use a host name that it has."
        )
    if isinstance(error, OSError) and not host.name.startswith("/"):
        if isinstance(error, _OF_FILES) and (problem := _unusable_file(target.options)):
            return problem
        if "rejected SSL upgrade" in str(error):
            option = "channel_binding" if target.wants_channel_binding else "sslmode"
            return errors.KbfsError(
                f"Postgres at {where} has no TLS, which {option} asks for; turn it on there, or "
                "change the database URL."
            )
    if isinstance(error, asyncpg.ClientConfigurationError):
        cause = error.args[0]
        step = "name one in sslrootcert" if "root cert" in cause else "check the database URL"
        return errors.KbfsError(f"The connection's options cannot be used ({cause}); {step}.")
    if isinstance(error, asyncpg.PostgresError):
        code, text = error.sqlstate or "", str(error).partition("\n")[0]
        if code.startswith(("28", "3D", "42501")) or _POOLER_REFUSES.search(text):
            return errors.Denied(_refusal(where, text))
        if not code.startswith(_PASSING):
            return errors.KbfsError(_refusal(where, text))
    return translate(error, where)


def _unusable_file(options: dict[str, str]) -> errors.KbfsError | None:
    """OpenSSL's errors name no file, so this loads each again to find the one at fault."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for option in ("sslrootcert", "sslcrl", "sslkey", "sslcert"):
        if not (path := options.get(option)):
            continue
        try:
            open(path, "rb").close()
            if option == "sslcert":
                context.load_cert_chain(path, options.get("sslkey"), options.get("sslpassword", ""))
            elif option != "sslkey":
                context.load_verify_locations(path)
        except OSError as error:
            cause = error.strerror
            if isinstance(error, ssl.SSLError):
                cause = "it is not in PEM form"
                cause += ", or sslkey or sslpassword does not fit it" * (option == "sslcert")
            return errors.KbfsError(
                f"The file {path}, which {option} names, cannot be used ({cause}); "
                "mend the file or the database URL."
            )
    return None


def _refusal(where: str, text: str) -> str:
    return f"Postgres at {where} refused the connection ({text}); check the database URL."


def translate(error: Exception, where: str) -> errors.KbfsError:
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
        return errors.Denied(_refusal(where, text))
    if isinstance(error, asyncpg.QueryCanceledError):
        return errors.KbfsError(
            f"Postgres cancelled the work ({text}); try again, or raise its statement_timeout."
        )
    if isinstance(error, asyncpg.DataError):
        return errors.KbfsError(f"Postgres cannot take that value ({text}); check the arguments.")
    if not code or code.startswith(_PASSING):
        if isinstance(error, OSError) and error.strerror:
            text = error.strerror
        return errors.Unavailable(
            f"Postgres at {where} cannot be reached ({text}); "
            "check that it is running and that the database URL is right."
        )
    return errors.KbfsError(f"Postgres failed ({text}); see its log for the cause.")
