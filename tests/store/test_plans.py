"""What a lookup costs in a session that planned it while the store was nearly empty."""

import json
from functools import partial

import pytest

from kbfs import AsyncStore
from tests.support import call

PAGES_READ = """select sum(pg_stat_get_xact_blocks_fetched(oid)) from pg_class
                where relnamespace = 'kbfs'::regnamespace and relname ~ '^(nodes|history)'"""


@pytest.mark.new_database
def test_a_lookup_costs_no_more_once_another_session_has_imported(store):
    for table in ("nodes", "history"):
        store.sql(f"alter table kbfs.{table} set (autovacuum_enabled = false)")
    store.seed({"large/a": "1", "small/b": "2"})
    store.api(AsyncStore.create_snapshot, "kb", "then")
    large, small = (node.parent for node in store.ls().values())
    [ids] = store.sql("select base_id, id from kbfs.snapshots")
    lookups = [
        f"node_at($1, '{large}', 'none')",
        f"nodes_in($1, '{small}')",
        f"survey(null, $1, '{json.dumps({'places': [[large, 'none']], 'moving': [large]})}')",
        """stops($1, '[["large", "none"]]')""",
        """traces($1, '[["large", "none"]]', null)""",
        """trash_around($1, '["small", "none"]')""",
    ]

    async def pages_read(lookup, id, connection):
        await connection.execute(f"select kbfs_api.{lookup}", id)  # planning reads pages too
        async with connection.transaction():
            before = await connection.fetchval(PAGES_READ)
            await connection.execute(f"select kbfs_api.{lookup}", id)
            return await connection.fetchval(PAGES_READ) - before

    def costs():
        pool = store.database.pool
        return {(e, id): call(pool.call, partial(pages_read, e, id)) for e in lookups for id in ids}

    costs()
    (source := store.folder / "source/large").mkdir(parents=True)
    for n in range(3000):
        (source / str(n)).write_text("x")
    store.cli("import", "kb", source.parent)
    assert {lookup: pages for lookup, pages in costs().items() if not 0 < pages < 60} == {}
