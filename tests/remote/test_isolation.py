"""What one request or one token cannot do to the others, and what a repeated request does."""

import pytest

from kbfs import KbfsError
from kbfs.model.access import Viewpoint
from kbfs.store.calls import seen_from
from tests.support import call


def test_a_request_that_postgres_rejects_spoils_no_connection(store, client):
    store.seed({"a": "1"})
    database = client(store.token(owner=True))

    async def badly_seen():
        with seen_from(Viewpoint("a\0", "viewer")):
            await database.bases()

    for bad in (badly_seen, lambda: database.node_at(1, "no id", "a"), lambda: database.commit([])):
        with pytest.raises(KbfsError):
            call(bad)
        assert call(database.check) == []
        assert (
            store.sql(
                "select from pg_stat_activity where xact_start < query_start and datname = current_database() and state like 'idle%'"
            )
            == []
        )
