"""Makes a call slow, and watches it wait."""

import contextlib
import subprocess

from tests.support import wait_for


def backends(store, condition):
    query = f"select from pg_stat_activity where datname = current_database() and {condition}"
    return len(store.sql(query))


@contextlib.contextmanager
def base_locked(store):
    with subprocess.Popen(["psql", store.url, "-Xq"], stdin=subprocess.PIPE) as psql:
        psql.stdin.write(b"begin; select from kbfs.bases where name = 'kb' for no key update;\n")
        psql.stdin.flush()
        wait_for(lambda: backends(store, "backend_xid is not null"))
        yield
