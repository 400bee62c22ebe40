"""Tokens, with which a caller reaches the store through `kbfs serve`."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal

# A prefix by which scanners know it, its id, and its secret.
FORM = "kbfs_[0-9a-f]{12}_[0-9a-f]{48}"


@dataclass(frozen=True)
class TokenInfo:
    """What a token may do. With neither an agent nor a user, it is the store's owner's."""

    id: str
    agent: str | None
    user: str | None
    bases: list[str] | None  # None for all that its holder has
    read_only: bool
    created: datetime
    expires: datetime | None
    state: Literal["valid", "expired", "revoked"]
    maker: str | None = None  # the base's owner who made it, and with whose role it ends

    def as_json(self) -> dict[str, Any]:
        expires = self.expires and self.expires.isoformat()
        return asdict(self) | {"created": self.created.isoformat(), "expires": expires}


@dataclass(frozen=True)
class NewToken:
    """A token that was just made. The store keeps only its hash, so it is not shown again."""

    id: str
    token: str = field(repr=False)
    expires: datetime | None


def digest(token: str) -> bytes:
    return sha256(token.encode()).digest()
