"""How a call of the store travels over HTTP. The client and the server both use this.

A call is a POST to `store/NAME`, with the token as a bearer. Its body has the arguments, and the
answer has the result or the error, in MessagePack. Each side reads what it gets by the types in the
table of calls, so neither has code for any one call.

No request is larger than `PART`, which nginx's default limit allows. A larger body is cut into
parts. All but the last are sent ahead to `store/parts/ID/NUMBER`, and wait in Postgres.

While a slow call runs, the server sends a `HEARTBEAT` each second. That keeps proxies from giving
up, and tells the client that it may go on waiting.
"""

import dataclasses
import functools
from typing import Any, get_args

import msgspec

from kbfs.model import errors
from kbfs.model.access import Viewpoint
from kbfs.model.change import Changeset, Step
from kbfs.model.errors import Invalid, KbfsError
from kbfs.store.calls import CALLS, Call
from kbfs.store.messages import Commit

# Only an answer of this type is the store's. Any other is a proxy's, whatever its status.
MEDIA_TYPE = "application/vnd.kbfs+msgpack"
FORMAT_HEADER = "kbfs-format"  # the store format that the client was made for
REQUEST_HEADER = "kbfs-request"  # "ID COUNT": the same in each attempt, and the parts sent ahead
HEARTBEAT = b"\n"

PART = 1_000_000
MOST_PARTS = 128

_STEPS = get_args(Step)


@dataclasses.dataclass
class _SentChange(Changeset):
    """A change as it is sent. Each step has the number of its type, which a tuple would lose."""

    steps: list[tuple[int, msgspec.Raw]] = dataclasses.field(default_factory=list)  # type: ignore[assignment]


_SentCommit = tuple[str, int, int, int, _SentChange]  # the fields of `Commit`


def request(call: Call, viewpoint: Viewpoint | None, args: tuple[Any, ...]) -> bytes:
    if call.name == "commit":
        args = ([*map(_sent_commit, args[0])],)
    try:
        return msgspec.msgpack.encode((viewpoint, args))
    except (UnicodeError, OverflowError) as error:
        raise Invalid(f"The store cannot take that value ({error}); check the arguments.") from None


def read_request(call: Call, body: bytes) -> tuple[Viewpoint | None, tuple[Any, ...]]:
    try:
        viewpoint, args = _request_decoder(call.name).decode(body)
        return viewpoint, ([*map(_read_commit, args[0])],) if call.name == "commit" else args
    except (ValueError, LookupError, RecursionError) as error:
        raise Invalid(f"Those are not the arguments of {call.name} ({error}).") from None


def answer(result: object) -> bytes:
    return msgspec.msgpack.encode((None, result))


def failure(error: KbfsError) -> bytes:
    return msgspec.msgpack.encode((errors.as_message(error), None))


def read_answer(kind: Any, body: bytes) -> Any:
    """Gives the result, of this type, or raises the error. A body that is not whole raises
    `msgspec.DecodeError`."""
    error, result = _ANSWER.decode(body.lstrip(HEARTBEAT))
    if error:
        raise errors.from_message(error)
    return _decoder(kind).decode(result)


_ANSWER = msgspec.msgpack.Decoder(tuple[dict[str, Any] | None, msgspec.Raw])


@functools.cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind)


@functools.cache
def _request_decoder(name: str) -> msgspec.msgpack.Decoder[Any]:
    kinds = [each.annotation for each in CALLS[name].signature.parameters.values()]
    args = tuple[list[_SentCommit]] if name == "commit" else tuple.__class_getitem__(tuple(kinds))
    return _decoder(tuple.__class_getitem__((Viewpoint | None, args)))


def _sent_commit(commit: Commit) -> tuple[object, ...]:
    steps = [(_STEPS.index(type(step)), step) for step in commit.change.steps]
    return *commit[:-1], vars(commit.change) | {"steps": steps}


def _read_commit(sent: _SentCommit) -> Commit:
    steps = [_decoder(_STEPS[number]).decode(raw) for number, raw in sent[-1].steps]
    fields: dict[str, Any] = vars(sent[-1]) | {"steps": steps}
    return Commit(*sent[:-1], Changeset(**fields))
