"""A target on disk."""

import contextlib
import os
import secrets
import stat
from pathlib import Path

from kbfs.model.errors import KbfsError, Refused


class FileTarget:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        self._real = Path(os.path.realpath(path))  # so that a symlink stays one
        if not self._real.parent.is_dir():
            raise KbfsError(f"There is no folder {self._real.parent} for {path}; make it first.")
        if self._real.exists() and not self._real.is_file():
            raise KbfsError(f"{path} is not a regular file; give --target one such as AGENTS.md.")
        self._seen = self._read()
        self.data = self._seen or b""

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None

    def write(self, data: bytes) -> None:
        """All or nothing, and only over the bytes that the diff was made from."""
        if self._seen is not None and self._real.exists() and not os.access(self._real, os.W_OK):
            raise KbfsError(f"{self.name} is read-only; make it writable and try again.")
        draft = self._real.with_name(f".distill-{secrets.token_hex(6)}.tmp")
        try:
            with draft.open("xb") as file:
                with contextlib.suppress(FileNotFoundError):
                    old = self._real.stat()
                    with contextlib.suppress(OSError):  # only root may give a file away
                        os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if self._read() != self._seen or Path(os.path.realpath(self._path)) != self._real:
                raise Refused(
                    f"{self.name} changed after the diff was made, so nothing was written; run "
                    "the command again."
                )
            draft.replace(self._real)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.name) from None
        finally:
            draft.unlink(missing_ok=True)
