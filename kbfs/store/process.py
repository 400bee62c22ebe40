"""Names this process so that another on the same machine can prove it dead."""

import os
import pwd
from pathlib import Path

_UNKNOWN = "unknown/"


def machine() -> str:
    """Names the boot, pid namespace and user. Process ids compare only where all three match."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        if int(Path("/proc/self").readlink().name) != os.getpid():
            return _UNKNOWN  # /proc belongs to another pid namespace
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}/{os.getuid()}/"
    except (OSError, ValueError):
        return _UNKNOWN


def identity() -> str | None:
    prefix, pid = machine(), os.getpid()
    return None if prefix == _UNKNOWN else f"{prefix}{pid}/{_started(pid)}"


def is_dead(name: str) -> bool:
    """Whether a process on this machine has ended. In doubt, it is alive."""
    try:
        pid, started = name.split("/")[-2:]
        return _started(int(pid)) != started
    except (OSError, ValueError):
        return False


def _started(pid: int) -> str | None:
    """The start time, which tells a process from a later one with its id; None if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] in "ZX" else fields[19]


def user() -> str:
    """The name of the Unix user that this process runs as."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"
