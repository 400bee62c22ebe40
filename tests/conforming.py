"""Checks every call that a test makes of Postgres against its types in the table of calls.

Over HTTP, a value that does not fit its type is refused, where a direct connection lets it pass.
So each call's arguments and answer also go through the HTTP codec, and every test shows that what
it did would have worked through a server.
"""

import functools

from kbfs.store.calls import CALLS
from kbfs.store.http import protocol
from kbfs.store.postgres.backend import Postgres


def _checked(call, method):
    @functools.wraps(method)
    async def checked(self, *args, **named):
        answer = await method(self, *args, **named)
        bound = call.signature.bind(*args, **named)
        bound.apply_defaults()
        protocol.read_request(call, protocol.request(call, None, (*bound.arguments.values(),)))
        kind = call.signature.return_annotation
        assert protocol.read_answer(kind, protocol.answer(answer)) == answer
        return answer

    return checked


def install():
    for name, call in CALLS.items():
        setattr(Postgres, name, _checked(call, getattr(Postgres, name)))
