"""Asks and ends a run's daemon. The hook does that after each of an agent's tool calls, so what
only some requests need is imported by those."""

import contextlib
import io
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from kbfs.frontends.daemon import places, protocol
from kbfs.frontends.daemon.places import Served
from kbfs.model.errors import KbfsError, Unknown

if TYPE_CHECKING:
    from kbfs.model.names import Ref
    from kbfs.model.reports import Checkpoint, Report
    from kbfs.model.texts import Part
    from kbfs.search.globs import PathFilter
    from kbfs.search.sieve import Sieve
    from kbfs.store.http.address import Token


def unmount(folder: Path) -> "Report":
    from kbfs.model.reports import Report

    return Report(**ask(_found(places.at(folder), folder), "unmount"))


def status(folder: Path, *, only_new: bool) -> dict[str, Any]:
    mount = _found(places.at(folder) or places.around(folder), folder)
    return ask(mount, "news" if only_new else "status")


def checkpoint(folder: Path) -> "Checkpoint":
    from kbfs.model.reports import Checkpoint

    return Checkpoint(
        **ask(_found(places.at(folder) or places.around(folder), folder), "checkpoint")
    )


def give_token(folder: Path, token: "Token") -> str:
    """Lets the run at a folder go on with another token, and gives the run's id."""
    from kbfs.store.http.address import read_token

    read_token(token)
    mount = _found(places.at(folder), folder)
    return str(ask(mount, "token", **protocol.token_fields(token))["run"])


def saw(mount: Served, path: Path, shown: bytes | str) -> bool:
    """Tells the run that the model was shown this content of a file, and returns whether some
    version of the document has that content. A relative path starts at the run's folder."""
    real = Path(os.path.realpath(mount.path / path))
    if mount.path not in real.parents[1:]:
        return False
    ref, is_text = real.relative_to(mount.path), isinstance(shown, str)
    data = shown.encode(errors="replace") if isinstance(shown, str) else shown
    try:
        return bool(ask(mount, "saw", io.BytesIO(data), ref=str(ref), is_text=is_text)["found"])
    except Unknown:  # it is in no base
        return False


def _found(mount: Served | None, folder: Path) -> Served:
    if mount is None:
        raise Unknown(f"Nothing of kbfs is mounted at {folder}; give the folder of a mount.")
    return mount


def search(
    mount: Served, ref: "Ref", sieve: "Sieve", *, names_all: bool, paths: "PathFilter"
) -> Iterator["Sent"]:
    """The run's documents that may pass the sieve."""
    needles = [needle.hex() for needle in sieve.needles]
    details = sieve._asdict() | {"needles": needles, "names_all": names_all}
    return documents(mount, "search", ref=str(ref), paths=paths, **details)


class Sent(NamedTuple):
    """A document from the daemon, in the fields that `Matcher.add` takes."""

    path: str
    data: bytes
    parts: list["Part"]
    seen: bytes


def documents(mount: Served, do: str, **details: object) -> Iterator[Sent]:
    """Asks for documents."""
    from kbfs.model.texts import Part

    with _answers(mount, {"do": do} | details) as answers:
        blocks = []
        while message := protocol.decode(answers.readline()):
            if "size" in message:
                blocks.append(answers.read(message["size"]))
            else:
                parts = [Part(*each) for each in message.get("parts", ())]
                yield Sent(
                    message["path"], b"".join(blocks), parts, message.get("seen", "").encode()
                )
                blocks = []


def ask(mount: Served, do: str, body: IO[bytes] | None = None, **details: object) -> dict[str, Any]:
    """Sends one request, followed by the bytes of `body`, and gives its answer."""
    with _answers(mount, {"do": do} | details, body) as answers:
        return protocol.decode(answers.readline())


@contextlib.contextmanager
def _answers(
    mount: Served, request: dict[str, object], body: IO[bytes] | None = None
) -> Iterator[IO[bytes]]:
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answers:
        try:
            connection.connect(protocol.address(mount.run))
            connection.sendall(protocol.encode(request))
            if body:
                with contextlib.suppress(ConnectionError):  # the daemon has refused it early
                    body.seek(0)
                    connection.sendfile(body)
                    connection.shutdown(socket.SHUT_WR)
            yield answers
            return
        except ConnectionError:
            pass
    if not mount.is_dead():
        raise KbfsError(
            f"The daemon of {mount.path} cannot be reached; run the command where it was mounted."
        )
    if request["do"] == "unmount":
        mount.detach()
    raise KbfsError(
        f"The daemon of {mount.path} was killed; its closed writes are stored, and `kbfs recover` "
        "or the next mount will hold its deletions and renames."
    )
