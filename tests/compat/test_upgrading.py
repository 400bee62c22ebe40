"""The upgrade itself: when it is interrupted, and what becomes of a released kbfs that meets it."""

import contextlib
import itertools
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import kbfs
from tests.support import tree, wait_for

# The gate polls, because the upgrade's lock timeout would end a wait for a lock.
CLOSE_GATE = (
    "create table public.gate as select 1 as closed",
    """create function public.wait_at_gate() returns event_trigger language plpgsql as $$ begin
           while exists (select from public.gate) loop perform pg_sleep(0.01); end loop;
       end $$""",
    """create event trigger gate on ddl_command_end when tag in ('GRANT')
       execute function public.wait_at_gate()""",
)
OPEN_GATE = "delete from public.gate"
AT_GATE = """select pid from pg_stat_activity
             where datname = current_database() and wait_event = 'PgSleep'"""
WAITS_FOR_A_TABLE = """
    select from pg_locks where mode = 'AccessExclusiveLock' and not granted
    and database = (select oid from pg_database where datname = current_database())"""
WRITE_WAITS_FOR = """select from pg_stat_activity
                     where $1 = any(pg_blocking_pids(pid)) and query not like '%poll%'"""


@contextlib.contextmanager
def upgrade_at_gate(new):
    """Stops an upgrade at its last statement, when it has all its locks and has committed nothing.
    It gives the command's process, and the pid of its backend."""
    for statement in CLOSE_GATE:
        new.sql(statement)
    with new.started("base", "list") as process:
        try:
            ((backend,),) = wait_for(lambda: new.sql(AT_GATE))
            yield process, backend
        finally:
            new.sql(OPEN_GATE)


@contextlib.contextmanager
def writing(folder):
    """Creates files until the block ends. It gives those whose writes succeeded, as they grow."""
    stop, acknowledged = threading.Event(), {}

    def write():
        for number in itertools.count():
            if stop.wait(0.02):
                return
            name, data = f"new {number}", b"%d\n" % number
            with contextlib.suppress(OSError):
                (folder / name).write_bytes(data)
                acknowledged[name] = data

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield acknowledged
        finally:
            stop.set()
            writer.result()


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
def test_an_upgrade_that_is_stopped_midway_changes_nothing(old, new, blow):
    before = old.dump()
    with upgrade_at_gate(new) as (upgrade, backend):
        upgrade.send_signal(blow)
        new.sql(OPEN_GATE)
        wait_for(lambda: not new.sql("select from pg_stat_activity where pid = $1", backend))
    assert old.dump() == before
    old.cli("put", "kb/late", stdin="still served")
    new.upgrade()
    assert new.text("late") == "still served"


@pytest.mark.parametrize("version", ["0.2.0"])
def test_an_upgrade_behind_a_long_transaction_lets_writers_pass(old, new):
    mount, before = old.mount(), old.format()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["psql", old.url, "-XqAt"], text=True, **pipes) as backup:
        print("begin; select count(*) > 0 from kbfs.runs;", file=backup.stdin, flush=True)
        assert backup.stdout.readline() == "t\n"
        with new.started("base", "list") as upgrade:
            for number in range(2):
                wait_for(lambda: new.sql(WAITS_FOR_A_TABLE))
                mount.sh(f"echo {number} >> log")
            old.end(mount, code=None)
            assert upgrade.poll() is None and old.format() == before
            backup.stdin.close()
            assert upgrade.wait(60) == 0, upgrade.stderr.read()
    assert new.format() > before
    assert new.text("log") == "0\n1\n"


def test_a_released_kbfs_is_refused_and_changes_nothing(old, new, scene):
    new.upgrade()
    before = new.dump()
    for line in ("put kb/b", "gc", "serve --port=0"):
        assert "upgrade kbfs" in old.cli(*line.split(), code=1).err
    agent = old.logged_in(scene.credential)
    assert "upgrade kbfs" in old.cli("mount", "ann", old.mount_point(), env=agent, code=1).err
    assert new.dump() == before


@pytest.mark.parametrize("version", ["0.2.0"])
def test_a_program_that_connected_before_the_upgrade_is_refused(old, new):
    script = "import kbfs; s = kbfs.connect(); print(flush=True); input(); s.write('kb/b', b'late')"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([old.python, "-Pc", script], env=old.env, text=True, **pipes) as program:
        program.stdout.readline()
        new.upgrade()
        assert "upgrade kbfs" in program.communicate("\n")[1]
    assert "b" not in new.ls()


@pytest.mark.parametrize("shown", ["mount", "copy"])
def test_a_live_run_is_stopped_and_loses_neither_a_write_nor_its_journal(old, new, scene, shown):
    old.mode = new.mode = shown
    agent, held = old.logged_in(scene.credential), old.journal_size()
    mount = old.mount(env=agent)
    mount.sh("rm secret; mv theirs renamed")
    wait_for(lambda: old.journal_size() == held + 2)
    with writing(mount.kb) as acknowledged:
        wait_for(lambda: len(acknowledged) > 3)
        with upgrade_at_gate(new) as (upgrade, backend):
            wait_for(lambda: new.sql(WRITE_WAITS_FOR, backend))
            new.sql(OPEN_GATE)
            assert upgrade.wait(60) == 0, upgrade.stderr.read()
    # A mount refuses this. A copy is a plain folder, whose next run keeps it as a conflict.
    with contextlib.nullcontext() if shown == "copy" else pytest.raises(OSError):
        (mount.kb / "late").write_text("late\n")
    assert "upgrade kbfs" in old.cli("unmount", mount.root, code=1).err

    def its_holds():
        new.cli("recover")
        return [each for each in new.holds() if each.run == mount.run]

    (hold,) = wait_for(its_holds)
    assert (hold.reason, hold.entries) == ("interrupted", 2)
    new.cli("holds", "confirm", str(hold.id))
    stored = tree(new.export())
    if shown == "copy":
        acknowledged["late"] = b"late\n"
        new.end(new.mount(at=mount.root, env=agent), code=None)
        with kbfs.connect(new.url) as store:
            unfinished = [each for each in store.conflicts() if each.kind == "unfinished"]
            stored |= {each.path: store.conflict_bytes(each.id) for each in unfinished}
    assert acknowledged.items() <= stored.items()
    assert {"secret", "theirs", "renamed"} & stored.keys() == {"renamed"}
