"""Reads a database URL as libpq does, with its service file and the PG* variables.

asyncpg knows only some of libpq's options, and would send the others to the server as settings.
"""

import configparser
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote, unquote, urlencode

from kbfs.model.errors import KbfsError

_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<login>[^@/?]*)@)?(?P<hosts>[^@/?]*)"
    r"(?:/(?P<path>[^?]*))?(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<name>[^:\[\]]*))(?::(?P<port>.*))?")

_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile")
_FOR_ASYNCPG = (
    *_FILES,
    *("user", "password", "dbname", "sslmode", "sslpassword", "sslnegotiation", "krbsrvname"),
    *("gsslib", "ssl_min_protocol_version", "ssl_max_protocol_version"),
)
_NUMBERS = (
    *("connect_timeout", "keepalives", "keepalives_idle", "keepalives_interval"),
    *("keepalives_count", "tcp_user_timeout"),
)
_CHOICES = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "channel_binding": ("disable", "prefer", "require"),
    "load_balance_hosts": ("disable", "random"),
    "target_session_attrs": (
        *("any", "read-write", "read-only", "primary", "standby", "prefer-standby"),
    ),
}
_VERIFY = "remove it, and make sure of the server with sslmode=verify-full"
# Each has the values that ask nothing of kbfs, and the remedy for any other.
_UNSUPPORTED: dict[str, tuple[tuple[str, ...], str]] = {
    "gssencmode": (("disable", "prefer"), "remove it, and encrypt with sslmode=verify-full"),
    "require_auth": ((), _VERIFY),
    "requirepeer": ((), "remove it, and keep the socket in a folder that only that user can write"),
    "sslcrldir": ((), "join the lists in one file, and name that in sslcrl"),
    "sslcertmode": (("allow",), "remove it, and give or leave out sslcert"),
    "sslsni": (("1",), "remove it, or give the server's IP address as the host"),
    "min_protocol_version": (("3.0",), "remove it"),
    "replication": (("0", "false", "off", "no"), "remove it"),
    **dict.fromkeys(
        (
            *("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"),
            *("scram_client_key", "scram_server_key"),
        ),
        ((), "remove it, and log in with a password or a certificate"),
    ),
}
# These protect nothing, and change nothing that kbfs does.
_WITHOUT_EFFECT = (
    *("client_encoding", "fallback_application_name", "sslcompression", "gssdelegation"),
    *("max_protocol_version", "sslkeylogfile"),
)
_PLACE = ("host", "hostaddr", "port")
_SETTINGS = ("options", "application_name")
_KNOWN = {
    *(*_FOR_ASYNCPG, *_NUMBERS, *_CHOICES, *_UNSUPPORTED, *_WITHOUT_EFFECT, *_PLACE, *_SETTINGS),
    *("service", "requiressl"),
}
# Any other option's variable is PG and its name, in capitals and with no underscore.
_VARIABLES = {
    "dbname": "PGDATABASE",
    "application_name": "PGAPPNAME",
    "connect_timeout": "PGCONNECT_TIMEOUT",
}
_FOR_SOCKETS = (
    *("user", "password", "passfile", "dbname", "port", "connect_timeout", "target_session_attrs"),
    *("require_auth", "requirepeer", *_SETTINGS),
)
_PERSONAL = ("user", "password", "passfile", "sslcert", "sslkey", "sslpassword", "service")

NO_CHANNEL_BINDING = (
    "kbfs cannot honour channel_binding=require, and checks the server's certificate and name "
    "in its place"
)


class Host(NamedTuple):
    """One server of a URL."""

    name: str  # a host or a socket's folder; empty for the default socket
    address: str  # where to connect in place of looking the name up, or empty
    port: int | None

    def __str__(self) -> str:
        place = self.address or self.name or "the default socket"
        return f"{place}:{self.port}" if self.port and not place.startswith("/") else place


@dataclass(frozen=True)
class Target:
    """All that a URL asks for. It no longer depends on the working folder."""

    hosts: list[Host]
    options: dict[str, str] = field(repr=False)
    may_be_shown: bool  # an unescaped "/" or "?" in a password makes its start look like a port

    def where(self, host: Host | None = None) -> str:
        if not self.may_be_shown:
            return "the address in the URL"
        return ", ".join(map(str, [host] if host else self.hosts))

    def number(self, option: str, default: int = 0) -> int:
        return int(self.options.get(option, default))

    @property
    def wants_channel_binding(self) -> bool:
        return self.options.get("channel_binding") == "require"

    @property
    def for_asyncpg(self) -> str:
        """A URL with no host, and only the options that asyncpg reads as libpq does."""
        known = {k: v for k, v in self.options.items() if k in _FOR_ASYNCPG}
        return f"postgresql://?{urlencode(known)}"

    @property
    def settings(self) -> dict[str, str]:
        """For the server, which gets any option that libpq does not have as a setting."""
        given = {k: v for k, v in self.options.items() if k in _SETTINGS or k not in _KNOWN}
        return {"application_name": "kbfs"} | given


def invalid() -> KbfsError:
    return KbfsError(
        "The database URL is not valid; write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with special characters percent-encoded."
    )


def read(url: str, environment: Mapping[str, str] = os.environ) -> Target:
    parts = _split(url)
    options = _with_defaults(_written(parts), environment)
    _check(options)
    hosts = _hosts(options)
    options |= _verification(options, hosts)
    options |= {name: os.path.abspath(options[name]) for name in _FILES if name in options}
    return Target(hosts, options, "@" not in f"{parts['path']}{parts['query']}")


def with_login(url: str, database: str, user: str, password: str) -> str:
    """The URL for someone else. It spells out where and how safely to connect, since they have
    neither this environment nor this service file."""
    parts = _split(url)
    written = _written(parts)
    inherited = {
        name: value
        for name, value in _with_defaults(written, os.environ).items()
        if name not in (*written, *_SETTINGS)
    }
    options = dict(_query(parts)) | inherited
    kept = {k: v for k, v in options.items() if k not in (*_PERSONAL, "dbname")}
    query = urlencode(kept, safe="/,", quote_via=quote)
    login = f"{quote(user, safe='')}:{password}"
    address = f"{parts['scheme']}{login}@{parts['hosts']}/{quote(database, safe='')}"
    return f"{address}?{query}" if query else address


def _split(url: str) -> re.Match[str]:
    if not (parts := _URL.fullmatch(url.strip())) or "\0" in unquote(url):
        raise invalid()
    return parts


def _written(parts: re.Match[str]) -> dict[str, str]:
    user, _, password = (parts["login"] or "").partition(":")
    names, ports = [], []
    for each in parts["hosts"].split(","):
        if not (host := _HOST.fullmatch(each)):
            raise invalid()
        names.append(host["bracketed"] or host["name"])
        ports.append(host["port"] or "")
    found = {"user": user, "password": password, "dbname": parts["path"] or ""}
    found |= {"host": ",".join(names), "port": ",".join(ports) if any(ports) else ""}
    return {name: unquote(value) for name, value in found.items() if value} | dict(_query(parts))


def _query(parts: re.Match[str]) -> Iterator[tuple[str, str]]:
    for pair in filter(None, (parts["query"] or "").split("&")):
        name, equals, value = pair.partition("=")
        if not equals:
            raise invalid()
        if (name, value) in (("ssl", "true"), ("requiressl", "1")):
            yield "sslmode", "require"
        elif name == "ssl":  # as asyncpg's and SQLAlchemy's users write it
            yield "sslmode", "disable" if value == "false" else value
        elif name == "options":  # its spaces are often written as in a form
            yield name, unquote(value.replace("+", " "))
        elif value:
            yield "dbname" if name == "database" else unquote(name), unquote(value)


def _variable(option: str) -> str:
    return _VARIABLES.get(option) or f"PG{option.replace('_', '').upper()}"


def _with_defaults(written: dict[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    options = {
        name: value for name in sorted(_KNOWN) if (value := environment.get(_variable(name)))
    }
    if written.get("host", "").startswith("/"):
        # Variables that are meant for a server elsewhere must not divert or stop the private one.
        options = {name: value for name, value in options.items() if name in _FOR_SOCKETS}
    if service := (options | written).get("service"):
        options |= _service(service, environment)
    options |= written
    if options.pop("requiressl", "") == "1":
        options.setdefault("sslmode", "require")
    return options


def _service(name: str, environment: Mapping[str, str]) -> dict[str, str]:
    files = [environment.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf")]
    if folder := environment.get("PGSYSCONFDIR"):
        files.append(f"{folder}/pg_service.conf")
    for file in files:
        services = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            services.read(file, "utf-8")
        except (configparser.Error, UnicodeError):
            raise KbfsError(f"{file} is not a service file; mend it.") from None
        if services.has_section(name):
            return {option: value for option, value in services[name].items() if value}
    raise KbfsError(f'There is no service "{name}" in {files[0]}; add it, or set PGSERVICEFILE.')


def _check(options: dict[str, str]) -> None:
    for name, value in options.items():
        option = f"the connection option {name} (in the database URL, or {_variable(name)})"
        if name in _UNSUPPORTED and value not in _UNSUPPORTED[name][0]:
            raise KbfsError(f"kbfs cannot honour {option}; {_UNSUPPORTED[name][1]}.")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise KbfsError(f"The value of {option} is wrong; use {' or '.join(_CHOICES[name])}.")
        if name in _NUMBERS and not re.fullmatch(r"-?[0-9]{1,9}", value):
            raise KbfsError(f"The value of {option} is wrong; give a whole number.")


def _hosts(options: dict[str, str]) -> list[Host]:
    lists = [options.get(option, "").split(",") for option in _PLACE]
    count = max(len(lists[0]), len(lists[1]))
    names, addresses = (each * count if each == [""] else each for each in lists[:2])
    ports = lists[2] * count if len(lists[2]) == 1 else lists[2]
    if not all(re.fullmatch(r"[0-9]{0,5}", port) and int(port or 1) < 2**16 for port in ports):
        raise invalid()
    if not len(names) == len(addresses) == len(ports):
        raise KbfsError(
            "The database URL's host, hostaddr and port are lists of different lengths; "
            "give one of each for every server."
        )
    return [
        Host(name or address, address, int(port) if port else None)
        for name, address, port in zip(names, addresses, ports, strict=True)
    ]


def _verification(options: dict[str, str], hosts: list[Host]) -> dict[str, str]:
    """The sslmode and sslrootcert that `system` and channel binding come to.

    Channel binding keeps out a server in the middle. asyncpg has none, but a certificate that is
    checked against the host's name does that too.
    """
    mode, authority = options.get("sslmode"), options.get("sslrootcert")
    if authority == "system" and mode not in (None, "verify-full"):
        raise KbfsError(
            f"sslrootcert=system is not safe with sslmode={mode}, as anyone can get a certificate "
            "from those authorities; use sslmode=verify-full."
        )
    if options.get("channel_binding") == "require":
        if mode == "disable" or any(host.name[:1] in ("", "/") for host in hosts):
            raise KbfsError("channel_binding=require needs TLS; remove it, or connect with TLS.")
        if not authority and not os.path.exists(os.path.expanduser("~/.postgresql/root.crt")):
            authority = "system"
    elif authority != "system":
        return {}
    if authority != "system":
        return {"sslmode": "verify-full"}
    import ssl  # it is slow to load, and most commands that start a run never need it

    if not (bundle := ssl.get_default_verify_paths().cafile):
        raise KbfsError(
            "This machine has no file of certificate authorities; install one "
            "(`apt install ca-certificates`), or name the server's in sslrootcert."
        )
    return {"sslmode": "verify-full", "sslrootcert": bundle}
