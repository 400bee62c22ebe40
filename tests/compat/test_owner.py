"""The owner's commands and methods answer alike before the upgrade, after it, and in this kbfs."""

import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pytest

from tests.compat import tour
from tests.compat.answers import differences, fields, steady
from tests.compat.sides import both_sides

# The tour's first test pays for three rounds of every command.
pytestmark = pytest.mark.timeout(400)


class Answers(NamedTuple):
    before: Any  # from the released kbfs, on its own store
    after: Any  # from the released kbfs, on an upgraded store
    current: Any


def first_json(lines):
    """Reads one JSON value from a command that stays, however many lines it takes."""
    text = ""
    for line in lines:
        text += line
        with contextlib.suppress(ValueError):
            return json.loads(text)
    raise AssertionError(f"This is no JSON: {text!r}")


@pytest.fixture(scope="module")
def thrice(cluster, installed, furnished, tmp_path_factory):
    """Does the same work on three copies of the scene. Each must pass `kbfs check` afterwards."""

    def do(work):
        with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
            (before, _), (after, upgrader), (_, current) = (
                stack.enter_context(
                    both_sides(
                        cluster, tmp_path_factory.mktemp(name), installed, furnished.template
                    )
                )
                for name in Answers._fields
            )
            upgrader.upgrade()
            current.upgrade()
            return Answers(*steady(list(pool.map(work, (before, after, current))), furnished))

    return do


@pytest.fixture(scope="module")
def commands(thrice, furnished):
    return thrice(lambda side: tour.take(side, furnished))


def test_the_tour_has_every_released_command_and_each_answers(commands, old):
    surface = old.probe("surface")["commands"]
    names = {name for name, command in surface.items() if command["runs"]}
    assert {name for name in names if not tour.covers(name)} == tour.LEFT_OUT
    silent = {line for line, answer in commands.before.items() if answer.get("json", 0) is None}
    assert silent == {"put kb/notes/b.md --expect 7"}


def test_the_released_commands_answer_as_they_did_before_the_upgrade(commands):
    assert commands.after == commands.before


def test_the_current_commands_give_the_same_answers(commands):
    assert list(differences(commands.after, commands.current)) == []


def test_the_current_commands_have_every_json_field_with_its_type(commands):
    assert fields(commands.before) - fields(commands.current) == set()


def test_serve_and_db_keep_their_json_and_the_private_server_its_data(old, new, private_home):
    def answers(side):
        side.env["KBFS_HOME"] = str(private_home)
        url = side.env.pop("KBFS_DATABASE_URL")
        found = [side.json("db", "start"), side.json("db", "url")]
        if side is old:
            side.cli("base", "create", "kept")
        with side.started("--json", "serve", "--port=0") as server:
            found.append(first_json(server.stdout))
        assert [base["name"] for base in side.json("base", "list")] == ["kept"]
        found.append(side.json("db", "stop"))
        side.env["KBFS_DATABASE_URL"] = url
        return fields(dict(enumerate(found)))

    assert answers(old) - answers(new) == set()


def test_the_released_methods_answer_as_before_and_as_the_current_ones(thrice):
    calls = thrice(lambda side: side.probe("calls"))
    assert calls.before["left out"] == ["acting_as", "close"]
    assert calls.after == calls.before
    assert list(differences(calls.after["answers"], calls.current["answers"])) == []


def test_the_released_kbfs_refuses_a_store_that_no_longer_serves_it(old, new):
    old.fill({"a": "1"})
    new.upgrade()
    new.drop_older_clients()
    before = new.dump()
    for line in ("ls kb", "put kb/b", "purge kb/a --yes", "gc", "check", "serve --port=0"):
        assert "upgrade kbfs" in old.cli(*line.split(), code=1).err
    connect = [old.python, "-P", "-c", "import kbfs; kbfs.connect()"]
    done = subprocess.run(connect, env=old.env, capture_output=True, text=True, check=False)
    assert "upgrade kbfs" in done.stderr
    assert new.dump() == before
