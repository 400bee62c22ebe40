"""The save rule and the merge, against edits whose truth is known (`identities.py`).

Several edits can give one text, as when either of two equal lines is removed. No program can tell
those apart, so a result is right if it is right for one pair of the edits that give its texts.
"""

import argparse
import collections
import functools
import itertools
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from kbfs.text import save_rule
from kbfs.text.lines import Text
from kbfs.text.merge import merge
from kbfs.text.save_rule import Finding, judge
from tests.model import identities
from tests.model.identities import all_documents, all_edits, as_bytes, is_harmless, merges

ROOT = Path(__file__).parents[2]
LONGEST = int(os.environ.get("KBFS_TEST_LINES", "4"))
SEEDS = int(os.environ.get("KBFS_TEST_SEQUENCES", "1500"))
SIZES = [pytest.param(n, marks=[pytest.mark.long] * (n > 3)) for n in range(LONGEST + 1)]


def lands(basis, stored, saved):
    before, after, new = (Text.of(as_bytes(lines)) for lines in (basis, stored, saved))
    return judge(before, after, after, new) is Finding.KEEPS


def merged(*sides):
    data = merge(*map(as_bytes, sides))
    return None if data is None else tuple(data.decode().split("\n")[:-1])


def small_cases(size):
    """Each small document with two texts that edits make of it, and all the edits that do."""
    for basis in all_documents(size):
        edits = collections.defaultdict(list)
        for edit in all_edits(basis, ["X", "", "a", "Y"]):
            edits[edit.result(basis)].append(edit)
        edits.pop(basis, None)
        for stored in edits:
            for saved in edits.keys() - {stored}:
                yield basis, stored, saved, [(a, b) for a in edits[stored] for b in edits[saved]]


@pytest.mark.parametrize("size", SIZES)
def test_no_stale_save_of_a_small_document_loses_a_change(size):
    for basis, stored, saved, pairs in small_cases(size):
        if lands(basis, stored, saved):
            assert any(is_harmless(basis, *pair) for pair in pairs), (basis, stored, saved)
            # Where they put no line anywhere, the save is harmless whichever copy they removed.
            for theirs, _ in pairs:
                mine = [each for one, each in pairs if one == theirs]
                assert theirs.puts or any(is_harmless(basis, theirs, each) for each in mine)


def test_it_notices_a_rule_that_forgets_what_others_only_removed(monkeypatch):
    monkeypatch.setattr(save_rule, "only_removed", lambda *_: set())
    with pytest.raises(AssertionError):
        test_no_stale_save_of_a_small_document_loses_a_change(2)


@pytest.mark.parametrize("size", SIZES)
def test_no_clean_merge_of_a_small_document_is_wrong(size):
    for basis, stored, saved, pairs in small_cases(size):
        if (result := merged(basis, stored, saved)) is not None:
            assert any(result in merges(basis, *pair) for pair in pairs), (basis, stored, saved)


@functools.cache
def real_files():
    """Markdown with tables, YAML, TOML, SQL and Python. KBFS_TEST_CORPUS names a folder of more."""
    paths = [*ROOT.glob("docs/*.md"), *ROOT.glob("kbfs/store/sql/functions/0*.sql")]
    paths += [ROOT / "pyproject.toml", Path(argparse.__file__), Path(subprocess.__file__)]
    texts = [path.read_text() for path in sorted(paths)]
    texts += 4 * re.findall(r"```yaml\n(.*?)```", "".join(texts), re.DOTALL)
    if corpus := os.environ.get("KBFS_TEST_CORPUS"):
        texts = [path.read_text() for path in sorted(Path(corpus).iterdir())]
    return [tuple(text.splitlines()) for text in texts if text.count("\n") > 12]


def random_edit(rng, basis, near):
    at, count = near + rng.randrange(-3, 4), rng.choice([1, 1, 2, 3])
    fresh, copy = f"new {rng.getrandbits(40)}", basis[near + rng.randrange(-6, 6)]
    to = rng.choice([each for each in range(near - 6, near + 7) if not at <= each <= at + count])
    return rng.choice(
        [
            identities.insert(at, *rng.choice([[fresh], [fresh, ""], [copy], [""], [fresh, copy]])),
            identities.delete(at, count),
            identities.change(at, rng.choice([fresh, f"{basis[at]} {rng.random()}", copy])),
            identities.move(basis, at, to, count),
        ]
    )


def real_case(seed):
    """A part of a real file, and two edits of it that are near each other."""
    rng = random.Random(seed)
    lines = rng.choice(real_files())
    near = rng.randrange(6, len(lines) - 6)
    start = max(near - 40, 0)
    basis, near = lines[start : near + 40], near - start
    return basis, random_edit(rng, basis, near), random_edit(rng, basis, near)


def readings(basis, edit):
    """The edit, and the others of its size or less that give the same text."""
    result, found = edit.result(basis), [edit]
    touched = [*edit.taken, *dict(edit.puts)]
    span = range(max(min(touched) - 8, 0), min(max(touched) + 9, len(basis) + 1))
    for at in span:
        found += [identities.insert(at, *result[at : at + count]) for count in (1, 2)]
        found += [identities.change(at, text) for text in result[at : at + 1] if at < len(basis)]
        for count in range(1, min(12, len(basis) - at + 1)):
            found.append(identities.delete(at, count))
            places = (to for to in span if not at <= to <= at + count)
            found += [identities.move(basis, at, to, count) for to in places]
    return [each for each in found if each.result(basis) == result]


def is_right(basis, theirs, mine, result):
    if result in merges(basis, theirs, mine):
        return True
    pairs = itertools.product(readings(basis, theirs), readings(basis, mine))
    return any(result in merges(basis, *pair) for pair in pairs)


def test_no_stale_save_of_a_real_file_loses_a_change():
    for seed in range(SEEDS):
        basis, theirs, mine = real_case(seed)
        stored, saved = theirs.result(basis), mine.result(basis)
        if stored not in (basis, saved) and lands(basis, stored, saved):
            assert is_right(basis, theirs, mine, saved), seed


def test_a_correct_edit_of_a_real_file_lands_if_it_is_not_beside_theirs():
    for seed in range(SEEDS):
        basis, theirs, _ = real_case(seed)
        stored = theirs.result(basis)
        once = [i for i, x in enumerate(stored[:20]) if x.strip() and stored.count(x) == 1]
        if len(once) > 1 and min([*theirs.taken, *dict(theirs.puts)]) > 25:
            assert lands(basis, stored, identities.change(once[0], "mine").result(stored)), seed


def git_merge(folder, *sides):
    for name, lines in zip(("basis", "stored", "new"), sides, strict=True):
        (folder / name).write_bytes(as_bytes(lines))
    command = ["git", "merge-file", "--stdout", "new", "basis", "stored"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return None if done.returncode else tuple(done.stdout.decode().split("\n")[:-1])


def difference(basis, theirs, mine, ours, gits):
    """Why kbfs and git disagree. It fails for a case that none of the reasons explains."""
    if ours == gits:
        return "the same"
    if gits is None:
        return "git refuses neighbours"
    if not is_right(basis, theirs, mine, gits):
        return "git is wrong"
    if ours is not None:
        return "both are right, for other copies of a repeated line"
    if any(line.of is not None and line.text == basis[line.of] for line in put_by(theirs, mine)):
        return "a move can be read in two ways"
    removed = [basis[index] for index in theirs.taken | mine.taken]
    assert any(basis.count(x) > 1 for x in removed) or any(
        line.text in basis for line in put_by(theirs, mine)
    )
    return "a repeated line can be either copy"


def put_by(*edits):
    return [line for edit in edits for _, lines in edit.puts for line in lines]


@pytest.mark.long
def test_no_clean_merge_of_a_real_file_is_wrong_and_each_difference_from_git_is_known(tmp_path):
    reasons = collections.Counter()
    for seed in range(SEEDS):
        basis, theirs, mine = real_case(seed)
        sides = basis, theirs.result(basis), mine.result(basis)
        if len(set(sides)) == 3:
            ours = merged(*sides)
            assert ours is None or is_right(basis, theirs, mine, ours), seed
            reasons[difference(basis, theirs, mine, ours, git_merge(tmp_path, *sides))] += 1
    print(reasons)
    assert reasons["the same"] > reasons.total() / 2 and reasons["git refuses neighbours"]
