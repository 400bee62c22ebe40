"""Code and scripts that were written for the released kbfs still fit the current one."""

import re

import griffe
import pytest

from tests.compat.sides import both_sides
from tools.release import ROOT

# Callers are given these, and cannot make them: their constructors take internal objects.
GIVEN = {"AsyncRun", "AsyncStore", "Mount", "Run", "Store", "Stream"}
# Griffe compares the source text of values, and counts internal bases. The values and bases that
# callers can depend on have tests of their own here.
UNSOUND = {griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE, griffe.BreakageKind.CLASS_REMOVED_BASE}
# These two of `link` default to "as it is" now. docs/changelog.md has the upgrade step.
NEW_DEFAULTS = re.compile(r"\blink\b.*(read_only|may_empty)\b.*default")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(scope="module")
def surfaces(cluster, installed, tmp_path_factory):
    with both_sides(cluster, tmp_path_factory.mktemp("surface"), installed) as sides:
        return [side.probe("surface") for side in sides]


def pairs(surfaces, part):
    """Gives the name of each released thing, with its facts then and now."""
    released, current = (surface[part] for surface in surfaces)
    assert released and released.keys() - current.keys() == set()
    return [(name, facts, current[name]) for name, facts in released.items()]


def public_api(folder):
    package = griffe.load("kbfs", search_paths=[folder], try_relative_path=False)
    for name, member in package.members.items():
        member.public = name in package.exports
    for name in GIVEN & package.members.keys():
        if constructor := package[name].final_target.all_members.get("__init__"):
            (constructor.final_target if constructor.is_alias else constructor).public = False
    return package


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


def test_griffe_finds_no_break_in_the_public_names(installed):
    released, current = public_api(installed.source), public_api(ROOT)
    # Griffe passes over a name that it cannot follow to its definition.
    for package in (released, current):
        assert all(package[name].final_target for name in package.exports)
    found = griffe.find_breaking_changes(released, current)
    explained = [each.explain() for each in found if each.kind not in UNSOUND]
    assert [each for each in explained if not NEW_DEFAULTS.search(each)] == []


def test_named_tuples_unpack_as_they_did(surfaces):
    assert [(name, new) for name, old, new in pairs(surfaces, "tuples") if new != old] == []


def test_records_keep_their_fields(surfaces):
    lost = {name: set(old) - set(new) for name, old, new in pairs(surfaces, "records")}
    assert {name: fields for name, fields in lost.items() if fields} == {}


def test_exceptions_keep_their_bases_attributes_and_codes(surfaces):
    for name, old, new in pairs(surfaces, "exceptions"):
        assert set(old["bases"]) <= set(new["bases"]), name
        assert set(old["attributes"]) <= set(new["attributes"]), name
        assert old["codes"] == new["codes"], name


@pytest.mark.parametrize("part", ["constructors", "methods"])
def test_calls_that_fitted_still_fit(surfaces, part):
    found = [f"{name}: {why}" for name, *both in pairs(surfaces, part) for why in breaks(*both)]
    assert [each for each in found if not NEW_DEFAULTS.search(each)] == []


def test_every_command_takes_the_flags_arguments_and_choices_that_it_took(surfaces):
    for name, old, new in pairs(surfaces, "commands"):
        assert new["runs"] >= old["runs"], name
        for flag, facts in old["options"].items():
            assert flag in new["options"] and accepts(facts, new["options"][flag]), (name, flag)
        count = len(old["arguments"])
        assert len(new["arguments"]) >= count, name
        assert all(map(accepts, old["arguments"], new["arguments"])), name
        added = [facts for flag, facts in new["options"].items() if flag not in old["options"]]
        assert not any(facts["required"] for facts in added + new["arguments"][count:]), name


def test_the_page_keeps_its_routes(surfaces):
    released, current = (set(surface["routes"]) for surface in surfaces)
    assert "GET /decisions" in released and released - current == set()
