"""A `.git` is stored, and searched only if it is the place."""

import pytest

LONG = "A refund comes up once, among many other words that make this text long. "
DOCUMENTS = {"a.md": LONG, "d/.gitignore": LONG * 2}
GITS = {f"{at}.git/logs/{n}": "refund refund" for at in ("", "d/") for n in range(4)}


@pytest.fixture(autouse=True)
def documents(store):
    store.seed(DOCUMENTS | GITS)


def paths(found):
    return [each.path for each in found]


def test_search_and_grep_pass_over_it_before_their_limit(api):
    for _ in ("scanned", "indexed"):
        assert set(paths(both := api.rank("kb", "refund", limit=2))) == DOCUMENTS.keys()
        assert api.rank("kb", "refund", limit=1, offset=1) == both[1:]
        assert paths(api.rank("kb", "refund", limit=1, exclude=["*.md"])) == ["d/.gitignore"]
        assert paths(api.rank("kb/d", "refund", limit=1)) == ["d/.gitignore"]
        assert paths(api.grep("kb", "refund")) == [*DOCUMENTS]
        for place in ("kb/.git", "kb/d/.git/logs"):
            assert len(api.rank(place, "refund")) == len(api.grep(place, "refund")) == 4
        api.build_index("kb")


def test_a_run_stores_it_and_its_searches_pass_over_it(store, mode):
    mount = store.mount()
    said = mount.sh("mkdir -p e/.git; echo refund > e/.git/HEAD; kbfs grep -l refund")
    assert said.split() == [*DOCUMENTS]
    assert ".git/" not in mount.sh("kbfs search refund")
    assert (mount.unmount().scratch, store.text("e/.git/HEAD")) == ([], "refund\n")
