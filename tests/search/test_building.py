"""`kbfs index` works off a long backlog with two connections."""

from concurrent.futures import ThreadPoolExecutor

import kbfs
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
