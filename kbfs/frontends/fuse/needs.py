"""Checks of what mounting needs, each with advice for when it is missing."""

import contextlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kbfs.model.errors import KbfsError, Remedy

DEVICE = Path("/dev/fuse")
_GVISOR = "#1 SMP Sun Jan 10 15:06:54 PST 2016"  # the version that it gives for its kernel
_TRIAL_SECONDS = 20
_CAP_SYS_ADMIN = 1 << 21


def check_mount_point(folder: Path) -> None:
    try:
        with os.scandir(folder) as entries:
            empty = next(entries, None) is None
    except FileNotFoundError:
        raise KbfsError(f"{folder} does not exist; create it with `mkdir`.") from None
    except OSError as error:
        raise KbfsError(
            f"{folder} cannot be used ({error.strerror}); give an empty folder."
        ) from None
    if not empty:
        raise KbfsError(
            f"{folder} is not empty, and a mount would hide its files; give an empty folder."
        )


def check_fuse() -> None:
    if importlib.util.find_spec("pyfuse3") is None:
        raise missing_pyfuse3("it is not installed")
    if not DEVICE.exists():
        raise KbfsError(
            f"There is no {DEVICE}; start the container with `--device {DEVICE} --cap-add "
            f"SYS_ADMIN`, or run `modprobe fuse` on a host."
        ).advising(Remedy.USE_A_COPY)
    try:
        os.close(os.open(DEVICE, os.O_RDWR))
    except OSError as error:
        raise KbfsError(
            f"{DEVICE} cannot be opened ({error.strerror}); have root run `chmod 666 {DEVICE}`, "
            f"or start the container with `--device {DEVICE}`."
        ).advising(Remedy.USE_A_COPY) from None


def check_right_to_mount() -> None:
    """Mounting takes CAP_SYS_ADMIN: this process's own, or that of the setuid fusermount3."""
    status = Path("/proc/self/status").read_text(errors="replace")
    masks = dict(re.findall(r"^(Cap\w+|NoNewPrivs):\s*(\w+)$", status, re.MULTILINE))
    if int(masks["CapEff"], 16) & _CAP_SYS_ADMIN:
        return
    if not int(masks["CapBnd"], 16) & _CAP_SYS_ADMIN:
        raise KbfsError(
            "This process has no right to mount; start the container with `--cap-add SYS_ADMIN`."
        ).advising(Remedy.USE_A_COPY)
    if masks.get("NoNewPrivs") == "1":
        raise KbfsError(
            "This process has no_new_privs set, so fusermount3 cannot gain the right to mount; "
            "mount as root with SYS_ADMIN, or allow privilege escalation."
        ).advising(Remedy.USE_A_COPY)
    if shutil.which("fusermount3") is None:
        raise KbfsError("fusermount3 is missing; install it with `apt install fuse3`.").advising(
            Remedy.USE_A_COPY
        )


def check_temporary_folder() -> None:
    """Checks that there is a temporary folder, where a mount keeps unsaved bytes."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        raise KbfsError(
            "No folder for temporary files can be written, as on a read-only root filesystem; "
            "mount a tmpfs at /tmp, or set TMPDIR."
        ).advising(Remedy.USE_A_COPY) from None


def check_kernel() -> None:
    """Under gVisor, tries a mount first: it may accept one that it cannot serve, and then hang."""
    if os.uname().version == _GVISOR:
        try_mounting()


def try_mounting() -> None:
    """Makes a trial mount in another process. That is too slow to do before every run."""
    folder = tempfile.mkdtemp(prefix="kbfs-trial-")
    command = [sys.executable, "-P", "-m", "kbfs.frontends.fuse.trial", folder]
    try:
        subprocess.run(command, capture_output=True, check=True, timeout=_TRIAL_SECONDS)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        reason = " ".join((error.stderr or b"no answer").decode(errors="replace").split())
        advice = "let the sandbox, AppArmor or seccomp allow it"
        if os.uname().version == _GVISOR:
            advice = "this gVisor cannot serve one, so use another runtime"
        failure = KbfsError(f"A trial mount failed ({reason}); {advice}.")
        raise failure.advising(Remedy.USE_A_COPY) from None
    finally:
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def missing_pyfuse3(reason: str) -> KbfsError:
    return KbfsError(
        f"pyfuse3 cannot be loaded ({reason}); run `apt install fuse3 libfuse3-dev pkg-config "
        f"gcc`, then `pip install pyfuse3`."
    ).advising(Remedy.USE_A_COPY)
