"""People, and what they may do in a base."""

from typing import Literal, NamedTuple, get_args

# Each may do all that those before it may: see; change documents; decide, undo and configure.
Role = Literal["viewer", "editor", "owner"]
ROLES: tuple[Role, ...] = get_args(Role)


class Member(NamedTuple):
    """A person's role in a base."""

    user: str
    base: str
    role: Role


class Viewpoint(NamedTuple):
    """The bases in which a person has at least some role."""

    user: str
    role: Role


def suffices(role: Role | None, needed: Role) -> bool:
    return role is not None and ROLES.index(role) >= ROLES.index(needed)
