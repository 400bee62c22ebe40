"""Where the store and kbfs's own files are."""

import math
import os
from pathlib import Path

import platformdirs

from kbfs.model.errors import Invalid, KbfsError
from kbfs.model.quantities import parse_size
from kbfs.store.http.address import Token, is_server as is_server
from kbfs.store.postgres.private import PrivateServer as PrivateServer
from kbfs.store.process import user as user
from kbfs.variables import (
    SECRETS,
    SERVER_VARIABLE,
    TOKEN_FILE_VARIABLE,
    TOKEN_VARIABLE,
    URL_VARIABLE,
)


def home() -> Path:
    return Path(os.environ.get("KBFS_HOME") or platformdirs.user_data_dir("kbfs")).absolute()


def private_server() -> PrivateServer:
    return PrivateServer(home())


def named_url(given: str | None) -> str | None:
    """The store's URL, if the caller or the environment names one. A server comes before a
    database, since its token may have fewer rights."""
    if given:
        return given
    if server := os.environ.get(SERVER_VARIABLE):
        if not is_server(server):
            raise Invalid(
                f"{SERVER_VARIABLE} is no server's URL; give one as https://HOST, or put a "
                f"database's in {URL_VARIABLE}."
            )
        return server
    if not (address := os.environ.get(URL_VARIABLE)) and _token_in_environment():
        raise Invalid(f"A token is set, but no server; set {SERVER_VARIABLE} too, or unset it.")
    return address


def database_url(given: str | None) -> str:
    """With no URL given or in the environment, this starts the private server."""
    if not (address := named_url(given)):
        return private_server().start()
    if is_server(address):
        return address
    from kbfs.store.postgres import url  # `unmount` and `status` start sooner without it

    # A daemon has no terminal, so this is said here, where every command passes.
    if url.read(address).wants_channel_binding:
        import logging

        logging.getLogger(__name__).warning(
            "%s; to be rid of this notice, write sslmode=verify-full with an sslrootcert instead.",
            url.NO_CHANNEL_BINDING,
        )
    return address


def token_for(url: str, given: Token | None) -> Token | None:
    """The token to use at a URL, or None for a database."""
    if is_server(url):
        return given or token()
    if given:
        raise Invalid("A token is for a server; give the https:// URL of `kbfs serve` with it.")
    return None


def token() -> Token:
    if found := _token_in_environment():
        return found
    raise Invalid(f"There is no token; set {TOKEN_VARIABLE} to one from `kbfs token create`.")


def _token_in_environment() -> Token | None:
    file = os.environ.get(TOKEN_FILE_VARIABLE)
    return os.environ.get(TOKEN_VARIABLE) or (Path(file).absolute() if file else None)


def ca_file() -> Path | None:
    """The authorities that vouch for the server, in place of the system's."""
    return Path(file) if (file := os.environ.get("KBFS_CA_FILE")) else None


def timeout() -> float:
    """How long a call waits for the store."""
    return _seconds("KBFS_TIMEOUT", 10)


def lease() -> float:
    """How long a run may be silent before it is taken for dead."""
    return _seconds("KBFS_LEASE", 60)


def cache_file() -> Path | None:
    """Content is kept on disk only if the user names a folder, as all their runs can read it."""
    folder = os.environ.get("KBFS_CACHE")
    return Path(folder, "chunks.sqlite").absolute() if folder else None


def cache_size() -> int:
    """The most that the content cache keeps on disk, in bytes."""
    size = parse_size(os.environ.get("KBFS_CACHE_SIZE") or "1G")
    if size is None:
        raise KbfsError("KBFS_CACHE_SIZE is not a size; set it to one such as 512M or 2G, or to 0.")
    return size


def without_secrets() -> dict[str, str]:
    """The environment for an agent's command."""
    return {k: v for k, v in os.environ.items() if k not in SECRETS}


def _seconds(variable: str, default: float) -> float:
    try:
        value = float(os.environ.get(variable) or default)
    except ValueError:
        value = math.nan
    if not 1 <= value <= 86400:
        raise KbfsError(f"{variable} is not a time; set it to between 1 and 86400 seconds.")
    return value
