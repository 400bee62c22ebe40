"""The store's calls as Postgres makes them.

A call is the SQL function of the same name, with the same arguments in the same order. It is in the
schema `kbfs_api`, which is all that an agent's credential can reach, or in `kbfs` if it is the
owner's. `answers.py` reads its result by the call's type. The few calls that take more than that
are the methods of `Postgres`.

For a caller with a token, each statement begins with `kbfs.enter`. That names the token until the
statement's transaction ends, so a pooled connection carries nothing on to its next caller.
"""

import copy
import functools
from typing import Any, Self

from kbfs.model.catalog import Problem
from kbfs.model.change import Blobs, Outcome
from kbfs.store.calls import CALLS, DEFAULT_TIMEOUT, Call, Database
from kbfs.store.messages import Commit
from kbfs.store.postgres import answers, changes, credentials
from kbfs.store.postgres.check import problems
from kbfs.store.postgres.pool import Pool


def _function(call: Call, parameters: range) -> str:
    schema = "kbfs" if call.owner_only else "kbfs_api"
    return f"{schema}.{call.name}({', '.join(f'${number + 1}' for number in parameters)})"


@functools.cache
def statement(name: str) -> str:
    call = CALLS[name]
    function = _function(call, range(len(call.signature.parameters)))
    return answers.select(call.signature.return_annotation, function)


class Postgres(Database):
    """The store at a database URL."""

    def __init__(self, url: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.pool = Pool(url, timeout)
        self._digest: bytes | None = None

    def as_token(self, digest: bytes) -> Self:
        """The same connections, with only the rights of the token that has this hash."""
        narrowed = copy.copy(self)
        narrowed._digest = digest
        return narrowed

    async def perform(self, call: Call, args: tuple[Any, ...]) -> Any:
        sql = self._guarded(call, statement(call.name), args)
        if call.probes:
            rows = await self.pool.probe(*sql)
        else:
            rows = await self.pool.rows(
                *sql, patience=call.patience_for(args), urgent=call.is_urgent
            )
        return answers.read(call.signature.return_annotation, rows)

    def _guarded(self, call: Call, sql: str, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """A statement and its arguments, behind the token's admission if there is a token."""
        if self._digest is None:
            return sql, *args
        named = dict(zip(call.signature.parameters, args, strict=False))
        base = named["base"] if call.owner_only and isinstance(named.get("base"), int) else None
        enter = ", ".join(f"${len(args) + number}" for number in (1, 2, 3, 4))
        # The filter makes Postgres run `enter` before anything of the statement.
        sql = f"""select guarded.* from kbfs.enter({enter}) as is_in,
                  lateral (select * from ({sql} offset 0) made where is_in offset 0) guarded"""
        return sql, *args, self._digest, call.name, call.owner_only, base

    async def _admit(self, name: str) -> None:
        """Checks the token for a call that is several statements, and runs as the owner."""
        if self._digest:
            await self.pool.rows(*self._guarded(CALLS[name], "select", ()))

    async def try_again(self) -> None:
        await self.pool.try_again()

    def close(self) -> None:
        self.pool.close()

    async def stage(self, run: str, base: int, blobs: Blobs) -> None:
        call, args = CALLS["stage"], (run, base, changes.blobs(blobs), b"".join(blobs.chunks))
        await self.pool.rows(*self._guarded(call, f"select {_function(call, range(4))}", args))

    async def commit(self, commits: list[Commit]) -> list[Outcome]:
        """One statement calls the function for each base, so that they share a transaction."""
        call, args = CALLS["commit"], list[object]()
        for each in commits:
            args += [each.run, each.base, changes.encode(each), b"".join(each.change.blobs.chunks)]
        functions = ", ".join(_function(call, range(n, n + 4)) for n in range(0, len(args), 4))
        sql = f"select set_config('lock_timeout', ${len(args) + 1}, true), {functions}"
        patience = call.patience_for((commits,))
        ((_, *outcomes),) = await self.pool.change(
            *self._guarded(call, sql, (*args, self.pool.lock_timeout(args, patience))),
            patience=patience,
            urgent=len(commits) == 1 and len(commits[0].change.steps) == 1,
        )
        return [*map(answers.decoder(Outcome), outcomes)]

    async def credential(self, agent: str, author: str, *, rotate: bool) -> str:
        await self._admit("credential")
        return await credentials.issue(self.pool, agent, author, rotate=rotate)

    async def revoke_credential(self, agent: str, author: str) -> bool:
        await self._admit("revoke_credential")
        return await credentials.revoke(self.pool, agent, author)

    async def check(self) -> list[Problem]:
        await self._admit("check")
        return await self.pool.call(problems, patience=CALLS["check"].patience_for(()))

    async def for_server(self, function: str, *args: object) -> list[Any]:
        """Calls one of the functions in which the server keeps sign-ins and a token's requests."""
        places = ", ".join(f"${number + 1}" for number in range(len(args)))
        sql = f"select * from kbfs.{function}({places})"
        return await self.pool.rows(*self._guarded(CALLS["schema"], sql, args))
