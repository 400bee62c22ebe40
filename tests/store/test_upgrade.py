"""When a store is upgraded, and whom it then serves. `tests/compat` tries real releases."""

import errno
import os
import subprocess
from importlib import resources

import pytest

from kbfs.model.errors import KbfsError
from kbfs.model.schema import FORMAT, RELEASE, Schema, needs_upgrade
from tests.support import errno_of, wait_for

SETTINGS = "select prosrc, prosecdef, proconfig from pg_proc where proname = 'revision'"
BROKEN = """create or replace function kbfs_api.revision(p_base bigint) returns bigint
            language sql as 'select 0::bigint'"""


def test_the_format_is_the_number_of_the_newest_migration():
    names = sorted(
        file.name for file in (resources.files("kbfs.store") / "sql" / "migrations").iterdir()
    )
    assert [int(name[:4]) for name in names] == list(range(1, FORMAT + 1))


@pytest.mark.parametrize(
    ("stored", "is_needed"),
    [
        (Schema(), True),
        (Schema(FORMAT - 1, 1, "0.0.1", "ours"), True),
        (Schema(FORMAT, 1, RELEASE, "ours"), False),
        (Schema(FORMAT, 1, "0.0.1", "ours"), False),
        (Schema(FORMAT, 1, "0.0.1", "other"), True),
        (Schema(FORMAT, 1, "0.100.0", "other"), False),
        (Schema(FORMAT + 1, FORMAT, "0.100.0", "other"), False),
    ],
)
def test_only_a_store_that_is_behind_is_upgraded(stored, is_needed):
    assert needs_upgrade(stored, "ours") is is_needed


def test_a_store_that_has_dropped_this_client_is_refused():
    with pytest.raises(KbfsError, match="upgrade kbfs"):
        needs_upgrade(Schema(FORMAT + 1, FORMAT + 1, "9.0.0", "other"), "ours")


def test_changed_functions_are_applied_with_their_settings_but_never_over_newer_ones(store):
    current = store.sql(SETTINGS)
    store.sql(BROKEN)
    store.sql("update kbfs.functions set release = '99.0.0', digest = 'newer'")
    store.cli("base", "list")
    assert store.sql(SETTINGS) != current
    store.sql("update kbfs.functions set release = '0.0.1', digest = 'older'")
    store.cli("base", "list")
    assert store.sql(SETTINGS) == current


def test_an_agent_that_is_ahead_of_the_store_is_told_what_to_do(store):
    store.seed({})
    agent = {"KBFS_DATABASE_URL": store.json("agent", "credential", "ann")["url"]}
    store.sql("update kbfs.functions set release = '0.0.1', digest = 'older'")
    assert "as the store's owner" in store.cli("ls", "kb", env=agent, code=1).err


def test_a_live_run_goes_on_until_the_store_stops_serving_it(store):
    store.seed({"a": "1", "b": "2"})
    mount = store.mount()
    store.sql("insert into kbfs.migrations (version, oldest_client) values (98, $1)", FORMAT)
    mount.sh("echo served > a; rm b")
    store.mount("bob").unmount()
    wait_for(store.journal_size)
    store.sql("insert into kbfs.migrations (version, oldest_client) values (99, 99)")
    wait_for(lambda: os.listdir(mount.root) == [])
    assert errno_of((mount.kb / "a").write_text, "late") == errno.EACCES
    assert "upgrade kbfs" in store.cli("unmount", mount.root, code=1).err
    store.sql("delete from kbfs.migrations where version > $1", FORMAT)
    assert store.texts() == {"a": "served\n", "b": "2"}


def test_what_a_superuser_upgrades_still_belongs_to_the_owner(cluster, store):
    cluster.admin("create role upgraded_owner login password 'secret'")
    name = cluster.new_database("template0 owner upgraded_owner")
    as_superuser = cluster.url_of(name)
    as_owner = f"postgresql://upgraded_owner:secret@{as_superuser.partition('@')[2]}"

    def psql(query):
        return subprocess.check_output(["psql", as_superuser, "-XAtc", query], text=True)

    store.cli("base", "list", "--database-url", as_owner)
    psql("drop function kbfs_api.revision; update kbfs.functions set digest = 'older'")
    store.cli("base", "list", "--database-url", as_superuser)
    owner = psql("select proowner::regrole from pg_proc where proname = 'revision'")
    assert owner == "upgraded_owner\n"
