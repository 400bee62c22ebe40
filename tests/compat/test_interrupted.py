"""An upgrade that cannot finish leaves the store to the released kbfs."""

import signal
import subprocess

import pytest

from tests.compat.gate import open_gate, upgrade_at_gate
from tests.support import tree, wait_for

WAITS_FOR_A_TABLE = """
    select from pg_locks where mode = 'AccessExclusiveLock' and not granted
    and database = (select oid from pg_database where datname = current_database())"""


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
def test_an_upgrade_that_is_stopped_midway_changes_nothing(old, new, blow):
    old.fill({"a": "1\n"})
    before = old.dump()
    with upgrade_at_gate(new) as (upgrade, backend):
        upgrade.send_signal(blow)
        open_gate(new)
        wait_for(lambda: not new.sql("select from pg_stat_activity where pid = $1", backend))
    assert old.dump() == before
    mount = old.mount()
    mount.sh("echo 2 >> a; mv a b")
    old.end(mount)
    assert old.json("check")["ok"]
    new.upgrade()
    assert tree(new.export()) == {"b": b"1\n2\n"}


def test_an_upgrade_behind_a_long_transaction_lets_writers_pass(old, new):
    old.fill({"a": ""})
    mount, before = old.mount(), old.format()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["psql", old.url, "-XqAt"], text=True, **pipes) as backup:
        print("begin; select count(*) > 0 from kbfs.runs;", file=backup.stdin, flush=True)
        assert backup.stdout.readline() == "t\n"
        with new.started("base", "list") as upgrade:
            for number in range(3):
                wait_for(lambda: new.sql(WAITS_FOR_A_TABLE))
                mount.sh(f"echo {number} >> a")
            assert upgrade.poll() is None and old.format() == before
            backup.stdin.close()
            assert upgrade.wait(60) == 0, upgrade.stderr.read()
    assert new.format() > before
    old.end(mount)
    assert new.cli("cat", "kb/a").out == "0\n1\n2\n"
