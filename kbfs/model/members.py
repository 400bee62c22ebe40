"""People, and what they may do in a base."""

from typing import Literal, NamedTuple, get_args

# A viewer reads. An editor also changes documents. An owner also decides, undoes and configures.
Role = Literal["viewer", "editor", "owner"]
ROLES: tuple[Role, ...] = get_args(Role)


class Member(NamedTuple):
    """A person's role in a base."""

    user: str
    base: str
    role: Role


class Viewpoint(NamedTuple):
    """Limits what the store shows to the bases in which a person has at least this role."""

    user: str
    role: Role


def suffices(role: Role | None, needed: Role) -> bool:
    return role is not None and ROLES.index(role) >= ROLES.index(needed)
