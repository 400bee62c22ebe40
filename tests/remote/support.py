"""Makes a call slow, and watches it wait."""

import contextlib
import subprocess


def backends(store, condition):
    query = f"select from pg_stat_activity where datname = current_database() and {condition}"
    return len(store.sql(query))


@contextlib.contextmanager
def locked(store, statement):
    command = ["psql", store.url, "-XqAt", "--set=ON_ERROR_STOP=1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as psql:
        psql.stdin.write(f"begin; {statement}; select 'locked';\n".encode())
        psql.stdin.flush()
        assert b"locked\n" in psql.stdout
        yield


def base_locked(store):
    return locked(store, "select from kbfs.bases where name = 'kb' for no key update")
