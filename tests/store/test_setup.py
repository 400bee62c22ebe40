"""The schema and the private server."""

import subprocess

import pytest

from kbfs.model.errors import KbfsError
from kbfs.store.postgres import private
from kbfs.store.postgres.private import PrivateServer
from tests.support import KBFS


def at_once(commands, environment):
    started = [
        subprocess.Popen([KBFS, *args], env=environment, stdout=subprocess.DEVNULL)
        for args in commands
    ]
    return [each.wait() for each in started]


def test_many_processes_may_create_the_schema_at_once(cluster, store):
    url = cluster.url_of(cluster.new_database("template0"))
    environment = store.env | {"KBFS_DATABASE_URL": url}
    assert at_once([("base", "create", f"b{n}") for n in range(6)], environment) == [0] * 6
    assert len(store.json("base", "list", "--database-url", url)) == 6


def test_a_newer_schema_is_refused(store):
    store.sql("insert into kbfs.migrations values (99)")
    assert "upgrade kbfs" in store.cli("base", "list", code=1).err
    assert "upgrade kbfs" in store.cli("doctor", code=1).out


def test_a_database_that_is_not_utf8_is_refused(cluster, store):
    url = cluster.url_of(cluster.new_database("template0 encoding 'LATIN1'"))
    assert "UTF8" in store.cli("base", "list", "--database-url", url, code=1).err


def test_with_no_url_a_private_server_starts_once_and_is_reused(store, private_home):
    environment = {"KBFS_DATABASE_URL": "", "KBFS_HOME": str(private_home)}
    commands = [("base", "create", f"b{n}") for n in range(3)]
    assert at_once(commands, store.env | environment) == [0] * 3
    store.cli("db", "stop", env=environment)
    assert not PrivateServer(private_home).is_running()
    assert len(store.json("base", "list", env=environment)) == 3
    url = store.cli("db", "url", env=environment).out.strip()
    asked = ["psql", url, "-Atc", "show listen_addresses"]
    assert subprocess.check_output(asked) == b"\n"
    for path in (private_home, private_home / "password", private_home / "postgres"):
        assert path.stat().st_mode & 0o077 == 0
    assert private_home.parent.stat().st_mode & 0o077 == 0, "a folder above it was opened up"


def test_a_home_too_long_for_a_socket_works(store, tmp_path):
    home = tmp_path / ("long" * 40)
    environment = {"KBFS_DATABASE_URL": "", "KBFS_HOME": str(home)}
    try:
        assert store.json("base", "list", env=environment) == []
    finally:
        store.cli("db", "stop", env=environment)
    assert not PrivateServer(home).sockets.exists()


def test_with_no_binaries_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(private, "DEBIAN_VERSIONS", tmp_path)
    with pytest.raises(KbfsError, match="apt install postgresql"):
        PrivateServer(tmp_path / "home").start()


def test_a_dump_restores_whole_with_its_credentials(cluster, store, tmp_path):
    store.seed({"a": "1", "b": b"\0\xff" * 200_000})
    store.put("a", "2")
    store.cli("put", "kb/a", "--expect", "1", stdin="late", code=3)
    store.cli("agent", "credential", "ann")
    binaries = cluster.server.binaries()
    dump = [binaries / "pg_dump", "--format=custom", "--no-acl", "--file", tmp_path / "dump"]
    subprocess.run([*dump, store.url], check=True)
    url = cluster.url_of(cluster.new_database("template0"))
    restore = [binaries / "pg_restore", "--no-owner", "--exit-on-error", "--dbname", url]
    subprocess.run([*restore, tmp_path / "dump"], check=True)
    restored = {"KBFS_DATABASE_URL": url}
    store.cli("check", env=restored)
    for command in (("ls", "kb"), ("log", "kb/a"), ("conflicts",), ("cat", "kb/b")):
        assert store.json(*command, env=restored) == store.json(*command)
    agent = {"KBFS_DATABASE_URL": store.json("agent", "credential", "ann", env=restored)["url"]}
    store.mount(env=agent).sh("echo 3 > a")
    assert store.cli("cat", "kb/a", env=restored).out == "3\n"
