"""Which names, paths, sizes and symlink targets are allowed."""

import errno
import re
from dataclasses import dataclass, field

from kbfs.model.errors import Errno, Invalid, Remedy, TooLarge
from kbfs.model.reserved import CONTROL_FOLDER as CONTROL_FOLDER, IGNORE_FILE as IGNORE_FILE

NAME_MAX = 255
MAX_DEPTH = 256
TOO_DEEP = f"folders nest {MAX_DEPTH} deep at most"
# The folders that are scratch in every base, unless its IGNORE_FILE says otherwise.
SCRATCH_NAMES = (
    *(".venv", "venv", "node_modules", "__pycache__"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".nox"),
)
SQLITE_HEADER = b"SQLite format 3\0"

_SWAP_FILE = re.compile(r"\..*\.sw[a-px]|\.#.*", re.DOTALL)
_BACKUP_SUFFIXES = ("~", ".bak", ".orig")


def decode_name(raw: bytes) -> str:
    if len(raw) > NAME_MAX:
        raise Errno(errno.ENAMETOOLONG, f"A name has at most {NAME_MAX} bytes; shorten it.")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise Errno(errno.EILSEQ, "A name must be valid UTF-8; rename it.") from None


def check_name(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise Errno(errno.EINVAL, f'"{name}" is not a name; use one without "/", "." or "..".')
    return decode_name(name.encode(errors="surrogateescape"))


def is_too_deep(depth: int, *, was: int = 0) -> bool:
    """Whether a folder may not come to this depth. One that is past the limit already may stay
    there or rise, so that its base can be mended."""
    return depth > max(MAX_DEPTH, was)


def check_depth(depth: int, *, was: int = 0) -> None:
    if is_too_deep(depth, was=was):
        raise Errno(errno.ENAMETOOLONG, f"{TOO_DEEP.capitalize()}; shorten the path.")


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"A document in this base holds at most {limit:,} bytes.").advising(
            Remedy.RAISE_MAX_SIZE
        )


def check_title(name: str, what: str) -> str:
    """Checks the name of a base or an agent, which must also be safe in prompts and commands."""
    if not name or "/" in name or name[0] in ".-" or not name.isprintable():
        raise Errno(
            errno.EINVAL,
            f'"{name}" cannot name {what}; use printable characters without "/", '
            'and do not start with "." or "-".',
        )
    return check_name(name)


def names_in(path: str) -> tuple[str, ...]:
    """The names of a path, without the empty ones and ".". Every path that a caller gives is split
    here, and none may have ".."."""
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names:
        raise Invalid('A path cannot have ".."; write it in full.')
    try:
        return tuple(map(check_name, names))
    except Errno as error:
        raise Invalid(str(error), error.errno) from None
    except UnicodeError:
        raise Invalid("A path must be valid Unicode; mend it.") from None


@dataclass(frozen=True, slots=True)
class Ref:
    """A path in a base, written as BASE/PATH."""

    base: str
    names: tuple[str, ...]
    # As in a shell, a slash at the end says that a folder is meant. It is the same path either way.
    has_slash: bool = field(default=False, compare=False)

    @classmethod
    def parse(cls, text: str, *, from_root: bool = False) -> "Ref":
        """Parses BASE/PATH. Only with `from_root` may it start with "/" or "./", since on a command
        line those would begin a path on the local disk."""
        names = names_in(text)
        if not names or not (from_root or text.startswith(names[0] + "/") or text == names[0]):
            raise Invalid(f'"{text}" names no base; write it as BASE/PATH.')
        return cls(names[0], names[1:], text.endswith(("/", "/.")))

    @property
    def path(self) -> str:
        return "/".join(self.names)

    @property
    def as_given(self) -> str:
        """A text that `parse` reads back with its slash."""
        return str(self) + "/" * self.has_slash

    def child(self, name: str) -> "Ref":
        return Ref(self.base, (*self.names, name))

    def __str__(self) -> str:
        return "/".join((self.base, *self.names))


def is_swap_file(name: str) -> bool:
    """Whether a name is an editor's swap or lock file, which lives only in the run that made it."""
    return _SWAP_FILE.fullmatch(name) is not None


def is_generated(name: str) -> bool:
    """Whether a name is on the short list. pytest fills its cache under another, and renames it."""
    return name in SCRATCH_NAMES or name.startswith("pytest-cache-files-")


def database_of(name: str) -> str | None:
    """The name of the SQLite file whose rollback journal or shared memory this would be."""
    match = re.fullmatch("(.+)-(?:journal|shm)", name, re.DOTALL)
    return match[1] if match else None


def backed_up_name(name: str) -> str | None:
    """The name that an editor would back up as `name`."""
    for suffix in _BACKUP_SUFFIXES:
        if name.endswith(suffix) and name != suffix:
            return name.removesuffix(suffix)
    return None


def stays_inside(target: bytes, depth: int) -> bool:
    """Whether a symlink `depth` folders below its base's root points into that base.

    ".." is allowed only at the start: after a name, which may be a symlink, it could lead anywhere.
    """
    if not target or target.startswith(b"/") or b"\0" in target:
        return False
    parts = [part for part in target.split(b"/") if part not in (b"", b".")]
    climbs = parts.count(b"..")
    return climbs <= depth and all(part == b".." for part in parts[:climbs])


def is_within(path: str, top: str) -> bool:
    return not top or path == top or path.startswith(f"{top}/")
