"""A server's URL, and the token to show it. This loads no HTTP library."""

import ipaddress
import re
from pathlib import Path
from urllib.parse import urlsplit

from kbfs.model.errors import Invalid
from kbfs.model.tokens import FORM

# A token, or the file that has it. A file is read for each request, so it can be given a new one.
Token = str | Path


def is_server(url: str) -> bool:
    """Whether a store's URL is that of `kbfs serve`, and not of Postgres."""
    return url.lstrip().lower().startswith(("http://", "https://"))


def server_url(url: str) -> str:
    """The URL with no slash at its end, if a token may be sent there."""
    try:
        parts = urlsplit(url.strip())
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or "@" in parts.netloc or parts.query or parts.fragment or re.search(r"\s", host):
        raise Invalid(
            "That is no URL of a kbfs server; give https://HOST, and the token in KBFS_TOKEN."
        )
    if parts.scheme == "http" and not is_loopback(host):
        raise Invalid(
            f"Others could read the token on its way to http://{parts.netloc}; use https://."
        )
    return parts.geturl().rstrip("/")


def read_token(token: Token) -> str:
    """The token itself. An error never quotes it."""
    where = f"The file {token} has" if isinstance(token, Path) else "That is"
    if isinstance(token, Path) and re.search(FORM, str(token)):
        raise Invalid("That is a token, and not its file; give it in KBFS_TOKEN.")
    try:
        text = token.read_text("utf-8-sig", "replace") if isinstance(token, Path) else token
    except OSError as error:
        raise Invalid(
            f"The token's file {token} cannot be read ({error.strerror}); check KBFS_TOKEN_FILE."
        ) from None
    if not re.fullmatch(FORM, text.strip()):
        raise Invalid(f"{where} no token; give all that `kbfs token create` printed.")
    return text.strip()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
