"""Code and scripts that were written for the newest release still fit the current kbfs."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.compat.sides import both_sides
from tools.release import NEWEST

# docs/changelog.md has the upgrade step for each of these.
NEW_DEFAULTS = re.compile(r"\blink\b.*(read_only|may_empty)\b.*default")
LONGER_TUPLES = {
    "Change",
    "Finding",
    "Grepped",
    "Hit",
    "BaseInfo",
    "LinkInfo",
    "Match",
    "Purged",
    "RunSummary",
}

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
NOT_ON_TOUR = {"completion", "db start", "db url", "hook", "mcp", "serve"}


@pytest.fixture(scope="module")
def probed(cluster, scenes, tmp_path_factory):
    """What the probes find in the released kbfs and in the current one, each on its own store."""
    scene = scenes(NEWEST)
    facts = scene.conflicts | {"run": scene.run, "hold": scene.hold, "next_hold": scene.hold + 1}

    def probe(side):
        return side.probe("surface") | {"tour": side.probe("tour", json.dumps(facts))}

    with (
        both_sides(cluster, tmp_path_factory.mktemp("released"), scene) as (released, _),
        both_sides(cluster, tmp_path_factory.mktemp("current"), scene) as (_, current),
        ThreadPoolExecutor() as pool,
    ):
        return list(pool.map(probe, (released, current)))


def pairs(probed, part):
    """Gives the name of each released thing, with its facts then and now."""
    released, current = (side[part] for side in probed)
    assert released and released.keys() - current.keys() == set()
    return [(name, facts, current[name]) for name, facts in released.items()]


def breaks(released, current):
    """Yields each way in which a call that fitted the released parameters no longer does."""
    now = {each["name"]: (place, each) for place, each in enumerate(current)}
    for place, old in enumerate(released):
        new_place, new = now.pop(old["name"], (None, None))
        if new is None:
            yield f"{old['name']} is gone"
        elif old["kind"] in POSITIONAL and place != new_place:
            yield f"{old['name']} has moved"
        elif new["kind"] not in (old["kind"], "POSITIONAL_OR_KEYWORD"):
            yield f"{old['name']} is now {new['kind']}"
        elif old["default"] not in (None, new["default"]):
            yield f"{old['name']} has another default"
    for name, (_, new) in now.items():
        if new["default"] is None and not new["kind"].startswith("VAR_"):
            yield f"{name} is new, and required"


def accepts(old, new):
    """Says whether an option or an argument still takes all that it took."""
    has_choices = not new["choices"] or set() < set(old["choices"]) <= set(new["choices"])
    takes_any_number = old["takes"][0] == 1 and new["takes"] == [-1, *old["takes"][1:]]
    takes_as_many = new["takes"] == old["takes"] or takes_any_number
    return has_choices and takes_as_many and new["required"] <= old["required"]


def fields(value, where=""):
    """Gives the place and the type of every part of a JSON value."""
    found = {(where, type(value).__name__)}
    if isinstance(value, dict):
        found.update(*(fields(each, f"{where}.{key}") for key, each in value.items()))
    elif isinstance(value, list):
        found.update(*(fields(each, f"{where}[]") for each in value))
    return found


def test_public_names_keep_their_members(probed):
    lost = {name: set(old) - set(new) for name, old, new in pairs(probed, "names")}
    assert {name: members for name, members in lost.items() if members} == {}


def test_named_tuples_unpack_as_they_did(probed):
    for name, old, new in pairs(probed, "tuples"):
        assert old == (new[: len(old)] if name in LONGER_TUPLES else new), name


def test_records_keep_their_fields(probed):
    lost = {name: set(old) - set(new) for name, old, new in pairs(probed, "records")}
    assert {name: fields for name, fields in lost.items() if fields} == {}


def test_exceptions_keep_their_bases_attributes_and_codes(probed):
    for name, old, new in pairs(probed, "exceptions"):
        assert set(old["bases"]) <= set(new["bases"]), name
        assert set(old["attributes"]) <= set(new["attributes"]), name
        assert old["codes"] == new["codes"], name


def test_calls_that_fitted_still_fit(probed):
    found = [f"{name}: {why}" for name, *both in pairs(probed, "calls") for why in breaks(*both)]
    assert [each for each in found if not NEW_DEFAULTS.search(each)] == []


def test_every_command_takes_the_flags_arguments_and_choices_that_it_took(probed):
    for name, old, new in pairs(probed, "commands"):
        assert new["runs"] >= old["runs"], name
        for flag, facts in old["options"].items():
            assert flag in new["options"] and accepts(facts, new["options"][flag]), (name, flag)
        count = len(old["arguments"])
        assert len(new["arguments"]) >= count, name
        assert all(map(accepts, old["arguments"], new["arguments"])), name
        added = [facts for flag, facts in new["options"].items() if flag not in old["options"]]
        assert not any(facts["required"] for facts in added + new["arguments"][count:]), name


def test_every_command_keeps_its_exit_code_and_its_json_fields(probed):
    released = probed[0]
    names = {name for name, command in released["commands"].items() if command["runs"]}
    toured = {
        name for name in names for line in released["tour"] if f"{line} ".startswith(f"{name} ")
    }
    assert names - toured == NOT_ON_TOUR
    for line, old, new in pairs(probed, "tour"):
        assert old["json"] is not None or "--expect" in line, line
        assert (new["exit"], fields(old) - fields(new)) == (old["exit"], set()), line


def test_the_page_keeps_its_routes(probed):
    released, current = (set(side["routes"]) for side in probed)
    assert "GET /decisions" in released and released - current == set()
