"""The store's calls as Postgres makes them.

A call is the SQL function of the same name, with the same arguments in the same order. It is in the
schema `kbfs_api`, which is all that an agent's credential can reach, or in `kbfs` if it is the
owner's. `answers.py` reads its result by the call's type. The few calls that take more than that
are the methods of `Postgres`.
"""

import functools
from typing import Any

from kbfs.model.catalog import Problem
from kbfs.model.change import Blobs, Outcome
from kbfs.store.calls import CALLS, DEFAULT_TIMEOUT, Call, Database
from kbfs.store.messages import Commit
from kbfs.store.postgres import answers, changes, credentials
from kbfs.store.postgres.check import problems
from kbfs.store.postgres.pool import Pool


def _function(call: Call, parameters: range) -> str:
    schema = "kbfs" if call.is_owners else "kbfs_api"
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

    async def perform(self, call: Call, args: tuple[Any, ...]) -> Any:
        sql = statement(call.name)
        if call.probes:
            rows = await self.pool.probe(sql, *args)
        else:
            patience = call.patience_for(args)
            rows = await self.pool.rows(sql, *args, patience=patience, urgent=call.is_urgent)
        return answers.read(call.signature.return_annotation, rows)

    async def try_again(self) -> None:
        await self.pool.try_again()

    def close(self) -> None:
        self.pool.close()

    async def stage(self, run: str, base: int, blobs: Blobs) -> None:
        sql = f"select {_function(CALLS['stage'], range(4))}"
        await self.pool.rows(sql, run, base, changes.blobs(blobs), b"".join(blobs.chunks))

    async def commit(self, commits: list[Commit]) -> list[Outcome]:
        """One statement calls the function for each base, so that they share a transaction."""
        call, args = CALLS["commit"], list[object]()
        for each in commits:
            args += [each.run, each.base, changes.encode(each), b"".join(each.change.blobs.chunks)]
        outcomes = await self.pool.change(
            ", ".join(_function(call, range(n, n + 4)) for n in range(0, len(args), 4)),
            *args,
            patience=call.patience_for((commits,)),
            urgent=len(commits[-1].change.steps) == 1,
        )
        return [*map(answers.decoder(Outcome), outcomes)]

    async def credential(self, agent: str, *, rotate: bool) -> str:
        return await credentials.issue(self.pool, agent, rotate=rotate)

    async def revoke_credential(self, agent: str) -> bool:
        return await credentials.revoke(self.pool, agent)

    async def check(self) -> list[Problem]:
        return await self.pool.call(problems, patience=CALLS["check"].patience_for(()))
