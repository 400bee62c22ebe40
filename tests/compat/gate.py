"""Stops an upgrade at its last statement, when it has all its locks and has committed nothing."""

import contextlib
import re

from tests.support import wait_for

# It polls, because the upgrade's lock timeout would end a wait for a lock.
_CLOSE = (
    "create table public.gate as select 1 as closed",
    """create function public.wait_at_gate() returns event_trigger language plpgsql as $$ begin
           while exists (select from public.gate) loop perform pg_sleep(0.01); end loop;
       end $$""",
    """create event trigger gate on ddl_command_end when tag in ('GRANT')
       execute function public.wait_at_gate()""",
)
_AT_GATE = """select pid from pg_stat_activity
              where datname = current_database() and wait_event = 'PgSleep'"""


@contextlib.contextmanager
def upgrade_at_gate(new):
    """Gives the upgrading command's process, and the pid of its backend."""
    for statement in _CLOSE:
        new.sql(statement)
    with new.started("base", "list") as process:
        try:
            ((backend,),) = wait_for(lambda: new.sql(_AT_GATE))
            yield process, backend
        finally:
            open_gate(new)


def open_gate(store):
    store.sql("delete from public.gate")


def calls_blocked_by(store, backend):
    """Gives the names of the store's functions whose calls wait for that backend's locks."""
    query = "select query from pg_stat_activity where $1 = any(pg_blocking_pids(pid))"
    texts = " ".join(text for (text,) in store.sql(query, backend))
    return set(re.findall(r"kbfs_api\.(\w+)", texts))
