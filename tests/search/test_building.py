"""`kbfs index` works off a long backlog with two connections."""

from concurrent.futures import ThreadPoolExecutor

import kbfs
from kbfs.model.errors import Unavailable
from kbfs.search.operations import build_index
from tests.faults.test_connection import holding
from tests.search.test_index import words
from tests.support import wait_for


def test_two_connections_build_it_while_documents_change_and_go(store, api):
    store.seed({f"n{n}": f"walrus{n} old" for n in range(24)})
    store.sql("select kbfs.start_index(1)")
    store.sql("update kbfs.index_queue set size = 4194304")  # so that four fill a segment
    queue = "select name from kbfs.index_queue join kbfs.nodes on id = node order by node"
    first, *_, last = (name for (name,) in store.sql(queue))
    waiting = """select from pg_stat_activity
                 where datname = current_database() and wait_event_type = 'Lock'"""
    with kbfs.connect(store.url) as other, ThreadPoolExecutor() as threads:
        with holding(
            store, "select from kbfs.indexes for no key update", "select kbfs.take_in(1, 9); commit"
        ):
            building = threads.submit(other.build_index, "kb")
            wait_for(lambda: len(store.sql(waiting)) == 2)  # both have read their documents
            store.put(first, "narwhal")
            store.rm(last)
        assert building.result() == 24
    assert [hit.path for hit in api.rank("kb", "narwhal")] == [first]
    assert len(api.rank("kb", "old", limit=99)) == 22
    assert not words(store) & {f"walrus{first[1:]}", f"walrus{last[1:]}"}
    assert api.unindexed("kb") == 0


def test_one_connection_builds_it_if_the_other_is_refused(store, api, monkeypatch):
    store.seed({f"n{n}": "walrus" for n in range(12)})
    store.sql("select kbfs.start_index(1)")
    store.sql("update kbfs.index_queue set size = 4194304")
    index_from_end = store.database.index_from_end

    async def refusing(base, is_last):
        if is_last:
            raise Unavailable("too many connections")
        return await index_from_end(base, is_last)

    with monkeypatch.context() as patch:
        patch.setattr(store.database, "index_from_end", refusing)
        assert store.do(build_index, "kb") == 12
    assert api.unindexed("kb") == 0
