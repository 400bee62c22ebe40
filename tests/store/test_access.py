"""What Postgres lets an agent's credential do, tried with psql against the tests' own server.

The store's owner here is no superuser, as on a managed service.
"""

import contextlib
import itertools
import json
from urllib.parse import urlsplit

import pytest

from kbfs import AsyncStore
from kbfs.model.errors import Denied
from kbfs.model.nodes import new_id
from kbfs.store.postgres.backend import Postgres
from tests.store.psql import Agent
from tests.support import Store, call, wait_for

_numbers = itertools.count(1)
# Each of these is tried by name below, but for the two that tell only of the schema.
WITH_NO_BASE_ID = {
    *("schema", "schema_version", "base", "bases", "links", "proposals", "poll_links", "metrics"),
    *("conflicts", "holds", "runs", "waiting", "start_run", "finish_run", "recover", "run_log"),
    *("summary", "glimpses", "undos_of", "own_token", "events", "own_bases"),
    *("take_turn", "keep_turn", "end_turn", "standings", "memories"),  # see remote/test_rights.py
}


@pytest.fixture
def store(cluster, tmp_path):
    owner = f"owner{next(_numbers)}"
    cluster.admin(f"create role {owner} login createrole password 'secret'")
    name = cluster.new_database(f"template0 owner {owner}")
    url = f"postgresql://{owner}:secret@" + cluster.url_of(name).partition("@")[2]
    store = Store(url, tmp_path)
    store.cli("base", "list")
    store.seed({"a": "1", "b": "2"})
    store.seed({"rule": "read me"}, "rules", read_only=True)
    store.seed({"plan": "classified"}, "secret", agents=["bob"])
    with contextlib.closing(store.database), contextlib.closing(store):
        yield store
        store.cli("check")


@pytest.fixture
def agent(store):
    return Agent(store)


def test_the_credential_is_enough_for_a_whole_run(store, agent):
    mount = store.mount(env=agent.env)
    assert mount.bases == ["kb", "rules"]
    store.put("b", "newer")
    mount.sh("echo x > b", ok=False)
    mount.sh("sed -i s/1/one/ a; mv a c; cat ../rules/rule ../.kbfs/status")
    assert mount.unmount().conflicts == 1
    assert store.texts() == {"b": "newer", "c": "one"}
    assert [each["name"] for each in store.json("base", "list", env=agent.env)] == ["kb", "rules"]
    store.cli("put", "kb/new", stdin="by command", env=agent.env)
    assert store.json("log", "kb/new")[0]["author"] == "ann"


def test_it_cannot_touch_a_table_or_a_helper(store, agent):
    for (table,) in store.sql("select tablename from pg_tables where schemaname = 'kbfs'"):
        for statement in ("select * from", "delete from", "truncate"):
            assert "permission denied" in agent.sql(f"{statement} kbfs.{table}", ok=False)
    for statement in (
        "update kbfs.links set read_only = false",
        "insert into kbfs.links select 3, 1, false, true",
        "select kbfs.path_of(3, null)",
        "create function kbfs_api.mine() returns int language sql as 'select 1'",
    ):
        assert "permission denied" in agent.sql(statement, ok=False)
    for command in ("link ann rules", "base create x", "base delete kb --yes", "check"):
        assert "owner" in store.cli(*command.split(), env=agent.env, code=1).err
    store.cli("agent", "credential", "bob", env=agent.env, code=1)


def test_it_learns_nothing_of_an_unlinked_base(store, agent):
    store.cli("put", "secret/plan", "--expect", "7", stdin="refused", code=3)
    other = store.mount("bob")
    other.sh("rm ../secret/plan")
    other.unmount()
    base, node = agent.bases["secret"], store.ls("secret")["plan"]
    put = store.json("log", "secret/plan")[0]["run"]
    given = {"p_base": base, "p_run": f"'{agent.run}'", "p_node": f"'{node.id}'"}
    given |= {"p_folder": f"'{node.parent}'", "p_name": "'plan'", "p_ask": "'{}'"}
    functions = store.sql(
        """select proname, proargnames[:pronargs],
                  string_to_array(oidvectortypes(proargtypes), ', ')
           from pg_proc where pronamespace = 'kbfs_api'::regnamespace"""
    )
    elsewhere = set()
    for name, parameters, types in functions:
        if ("p_base", "bigint") not in zip(parameters or (), types, strict=True):
            elsewhere.add(name)
            continue
        values = (f"{given.get(p, 'null')}::{t}" for p, t in zip(parameters, types, strict=True))
        said = agent.sql(f"select kbfs_api.{name}({', '.join(values)})", ok=False)
        assert ("may not write" if name in ("commit", "stage") else "not linked") in said, name
    assert elsewhere == WITH_NO_BASE_ID, "a new function needs a test of what it shows"
    assert agent.sql(f"""select changed from kbfs_api.glimpses('["{put}"]', null)""") == "0"
    assert "secret" not in agent.sql(f"""select kbfs_api.glimpses('["{put}"]', 'secret')""")
    store.cli("undo", put)
    assert agent.sql(f"select kbfs_api.undos_of('{put}')") == ""
    assert agent.sql("select kbfs_api.waiting()") == "0"
    token = store.api(AsyncStore.create_token, owner=True).id
    claim = f"select set_config('kbfs.token', '{token}', false); select kbfs_api.own_token()"
    assert agent.sql(claim) == token  # which the first statement prints
    assert "secret" not in agent.sql("select kbfs_api.metrics()")
    assert agent.sql("select open_conflicts + open_holds from kbfs_api.metrics()") == "0"
    assert other.run not in agent.sql("select kbfs_api.recover('{}', '')")
    for function in ("conflicts", "holds"):
        assert agent.sql(f"select kbfs_api.{function}(null, null, null, true)") == ""
    assert "secret" not in agent.sql("select kbfs_api.bases()")
    assert "secret" not in agent.sql("select kbfs_api.own_bases()")
    told = agent.sql("select kbfs_api.events(null, 1000, null, null)")
    assert "rules" in told and "secret" not in told
    assert "secret" not in agent.sql("select kbfs_api.links(null)")
    assert "secret" not in agent.sql("select kbfs_api.runs(null, null, null, null)")
    errors = [store.cli("ls", name, env=agent.env, code=1).err for name in ("secret", "absent")]
    assert errors[0].replace("secret", "absent") == errors[1]
    # Content is scoped to its base, so its hash leads nowhere in another.
    wanted = f"decode('{node.hash}', 'hex')"
    assert agent.sql(f"select kbfs_api.chunks({agent.bases['kb']}, {wanted})") == ""
    agent.commit(
        "kb", False, steps=[{"node": store.ls()["a"].id, "action": "change", "content": node.hash}]
    )


def test_it_cannot_write_without_a_read_write_link(store, agent):
    before = store.rows()
    for base, path in (("rules", "rule"), ("secret", "plan")):
        step = {"node": store.ls(base)[path].id, "action": "change", "mode": 0}
        assert "may not write" in agent.commit(base, False, steps=[step])
        assert "may not write" in agent.commit(base, False, empty=True)
        staging = f"""stage('{agent.run}', {agent.bases[base]}, '{{"chunks": [[0, 1]]}}', 'x')"""
        assert "may not write" in agent.sql(f"select kbfs_api.{staging}", ok=False)
    assert store.rows() == before
    store.api(AsyncStore.link, "ann", "kb", read_only=True)
    assert "may not write" in agent.commit("kb", False, empty=True)


def test_it_cannot_act_as_another_agent_or_on_its_runs(store, agent):
    other = store.mount("bob")
    said = store.cli("mount", "bob", store.mount_point(), env=agent.env, code=1).err
    assert "another agent" in said
    assert "no such run" in agent.commit("kb", False, run=other.run, reconciled=True)
    for function in ("poll_links", "finish_run"):
        assert "no such run" in agent.sql(f"select kbfs_api.{function}('{other.run}')", ok=False)
    for function in ("run_log", "summary"):
        query = f"select kbfs_api.{function}('{other.run}', true)"
        assert "no such run" in agent.sql(query, ok=False)
    details = json.dumps({"mode": "mount", "lease": 1, "author": "bob", "client": 999})
    agent.sql(f"select kbfs_api.start_run('{other.run}', null, null, '{details}')", ok=False)
    assert agent.sql(f"select kbfs_api.recover(array['{other.run}'], null) -> 'ended'") == "[]"
    other.sh("rm a")
    assert other.unmount().deleted == 1


def test_it_cannot_erase_history_or_a_conflict(store, agent):
    store.cli("put", "kb/a", "--expect", "7", stdin="refused", code=3)
    (conflict,) = store.conflicts()
    a, b = store.ls().values()
    agent.commit("kb", False, steps=[{"node": a.id, "action": "erase", "kept_in": b.id}])
    agent.commit("kb", True, amendments=[{"conflict": conflict.id, "state": "retried"}])
    assert (store.conflicts(), store.texts()) == ([conflict], {"a": "1", "b": "2"})
    # Nor a document of its own, unless the same bytes are kept elsewhere.
    own = {"node": new_id(), "action": "create", "parent": a.parent, "name": "own"}
    fields = {"kind": "document", "content": a.hash, "mode": 0, "mtime": 0}
    agent.commit("kb", True, steps=[own | fields])
    agent.commit("kb", False, steps=[{"node": own["node"], "action": "erase", "kept_in": b.id}])
    change = {"node": own["node"], "action": "change", "content": b.hash}
    agent.commit("kb", True, steps=[change])
    agent.commit("kb", False, steps=[{"node": own["node"], "action": "erase", "kept_in": b.id}])
    assert store.text("own", version=1) == "1"


def test_it_cannot_purge_prune_or_resolve(store, agent):
    store.cli("put", "kb/a", "--expect", "7", stdin="refused", code=3)
    before = store.rows()
    for command in ("purge kb/a --yes", "gc", "conflicts resolve 1 --keep stored"):
        assert "owner" in store.cli(*command.split(), env=agent.env, code=1).err
    assert store.rows() == before


def test_it_cannot_decide_a_hold(store, agent):
    mount = store.mount(env=agent.env)
    mount.sh("rm a b")
    mount.unmount()
    (hold,) = store.holds()
    for decision in ("confirm", "dismiss"):
        assert (
            "cannot decide" in store.cli("holds", decision, str(hold.id), env=agent.env, code=1).err
        )
    assert "cannot decide" in agent.commit("kb", False, hold=[hold.id, "confirmed"])
    assert (store.holds(), len(store.ls())) == ([hold], 2)


def test_it_empties_a_base_only_by_the_explicit_call_where_its_link_allows(store, agent):
    steps = [{"node": node.id, "action": "delete"} for node in store.ls().values()]
    assert "Listing safety" in agent.commit("kb", False, steps=steps)
    store.cli("base", "set", "kb", "--max-delete", "0")
    assert "Listing safety" in agent.commit("kb", False, steps=steps[:1])
    store.cli("base", "set", "kb", "--max-delete", "off")
    agent.commit("kb", True, steps=steps[:1])
    assert "Listing safety" in agent.commit("kb", False, steps=steps[1:])
    store.cli("link", "ann", "kb", "--no-empty")
    assert "does not let it empty" in agent.commit("kb", False, empty=True)
    store.cli("link", "ann", "kb", "--may-empty")
    agent.commit("kb", True, empty=True)
    assert store.ls() == {}


@pytest.mark.long
def test_rotating_and_revoking_end_the_old_credential_in_live_runs_too(store, agent):
    assert store.json("agent", "credential", "ann")["url"] == agent.url
    mount = store.mount(env=agent.env)
    rotated = {"KBFS_DATABASE_URL": store.json("agent", "credential", "ann", "--rotate")["url"]}
    wait_for(lambda: list(mount.root.iterdir()) == [])
    agent.sql("select 1", ok=False)
    store.cli("ls", "kb", env=rotated)
    store.cli("agent", "credential", "ann", "--revoke")
    store.cli("ls", "kb", env=rotated, code=1)
    assert "could not be reconciled" in store.cli("unmount", mount.root, code=1).err


def test_a_credential_ends_even_where_its_role_cannot_be_altered(cluster, store):
    ((name, owner),) = store.sql("select current_database(), user")
    old = store.json("agent", "credential", "ann", "--database-url", cluster.url_of(name))["url"]
    role = urlsplit(old).username
    # Only since Postgres 16 does CREATEROLE give no power over a role that another has made.
    if int(store.sql("show server_version_num")[0][0]) < 160000:
        cluster.admin(f"alter role {owner} nocreaterole")
        # This owner can make no new role either, so a rotation fails whole.
        assert "lost" not in store.cli("agent", "credential", "ann", "--rotate", code=1).err
    with contextlib.closing(Postgres(old)) as open_already:
        assert call(open_already.bases)
        assert f"DROP ROLE {role}" in store.cli("agent", "credential", "ann", "--revoke").err
        with pytest.raises(Denied):
            call(open_already.bases)
    store.cli("ls", "kb", "--database-url", old, code=1)
    # Nor would a grant that survived give it anything.
    store.sql(f"grant usage on schema kbfs_api to {role}")
    assert "revoked" in store.cli("ls", "kb", "--database-url", old, code=1).err


def test_a_server_that_takes_only_plain_passwords_gets_one(store, proxy):
    """The stand-in fails the commit, with the words that Neon's users report."""
    refusal = b"""rollback; do $$ begin raise 'Neon only supports being given plaintext passwords'
                  using errcode = 'XX000'; end $$\0"""
    passwords = []

    def as_neon(request):
        if request.startswith(b"Q") and b"login password" in request:
            passwords.append(request.split(b"'")[1].decode())
        if request.endswith(b"COMMIT;\0") and passwords[-1].startswith("SCRAM-SHA-256$"):
            return b"Q" + (len(refusal) + 4).to_bytes(4) + refusal
        return request

    proxy.rewrite = as_neon
    url = store.json("agent", "credential", "ann", "--database-url", proxy.url)["url"]
    assert passwords[0].startswith("SCRAM") and passwords[1:] == [urlsplit(url).password]
    assert store.cli("cat", "kb/a", "--database-url", url).out == "1"


def test_a_credential_keeps_the_project_that_a_pooler_needs_in_the_users_name(store, proxy):
    """The stand-in serves only ROLE.PROJECT, as Supavisor's docs describe."""

    def as_supavisor(request):
        if request[4:8] != b"\0\3\0\0":  # all but the request to log in
            return request
        body = request[4:].replace(b".project\0", b"\0")
        return (len(body) + 4).to_bytes(4) + body if body != request[4:] else b"nonsense"

    proxy.rewrite = as_supavisor
    owner = proxy.url.replace(":secret@", ".project:secret@")
    url = store.json("agent", "credential", "ann", "--database-url", owner)["url"]
    assert store.cli("cat", "kb/a", "--database-url", url).out == "1"
    store.cli("cat", "kb/a", "--database-url", url.replace(".project", ""), code=1)


def test_every_definer_function_has_a_fixed_search_path(store):
    rows = store.sql(
        """select proname, prosecdef, proconfig from pg_proc
           where prosecdef or pronamespace = 'kbfs_api'::regnamespace"""
    )
    assert len(rows) > 20
    for name, definer, settings in rows:
        assert definer and "search_path=pg_catalog, pg_temp" in settings, name
