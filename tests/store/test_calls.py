"""The table of calls, against the functions that Postgres has."""

from kbfs.store.calls import CALLS
from kbfs.store.postgres.backend import Postgres, statement
from tests.support import call


def test_postgres_takes_the_statement_of_every_call(store):
    """That proves the function's name, the number of its arguments, and the answer's columns."""

    async def prepare_all(connection):
        async with connection.transaction():
            for name in CALLS.keys() - vars(Postgres).keys():
                await connection.prepare(statement(name))

    call(store.database.pool.call, prepare_all)


def test_an_agent_can_reach_the_calls_that_are_not_the_owners_and_no_other_function(store):
    query = "select proname from pg_proc where pronamespace = 'kbfs_api'::regnamespace"
    open_to_agents = [name for name, row in CALLS.items() if not row.owner_only]
    assert sorted(name for (name,) in store.sql(query)) == sorted(
        [*open_to_agents, "schema_version"]
    )
