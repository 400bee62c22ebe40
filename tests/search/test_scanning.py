"""A scan goes in bounded steps. Wherever those end, it gives each document once, and in order."""

import random

import pytest

import kbfs
from kbfs.search import scanning, sifting
from kbfs.store.postgres.backend import Postgres

FOLDERS = ["", "a/", "a/b/", "a-b/", "c/", *(f"d{n}/" for n in range(20)), "é/"]


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(scanning, "_BUDGET", 8000)
    monkeypatch.setattr(scanning, "_MOST_FOLDERS", 5)
    monkeypatch.setattr(sifting, "FIRST_STEPS", (1, 4000))
    monkeypatch.setattr(sifting, "_FEW", 3)


@pytest.fixture
def scanned(monkeypatch):
    """The number of rows in each answer of a scan."""
    counts, perform = [], Postgres.perform

    async def counting(self, call, args):
        answer = await perform(self, call, args)
        counts.extend([len(answer)] if call.name == "sifted" else [])
        return answer

    monkeypatch.setattr(Postgres, "perform", counting)
    return counts


def some_documents(rng):
    return {
        f"{rng.choice(FOLDERS[: rng.choice([2, 99])])}{rng.choice('Bxé')}{n}.md": (
            f"{rng.choice(['walrus', 'seal'])} {n}\n" + "." * rng.choice([0, 0, 3000, 20_000])
        )
        for n in range(120)
    }


def in_order(documents, word):
    paths = [path for path, text in documents.items() if word in text]
    return sorted(paths, key=lambda path: (path.split("/")[:-1], path))


def tool_paths(run, pattern):
    return [row.split(":")[0].removeprefix("kb/") for row in run.grep(pattern).splitlines()]


@pytest.mark.parametrize("indexed", [False, True])
def test_the_answer_does_not_depend_on_where_the_steps_end(store, api, small_steps, indexed):
    store.seed(documents := some_documents(random.Random(indexed)))
    if indexed:
        api.build_index("kb")
    for pattern, word in (("walrus", "walrus"), ("[w][a]", "wa"), ("seal 1", "seal 1")):
        assert [each.path for each in api.grep("kb", pattern)] == in_order(documents, word)
    every = api.grep("kb", "walrus", every_document=True)
    assert [each.path for each in every] == in_order(documents, "")
    below = [path for path in in_order(documents, "seal") if path.startswith("a/")]
    assert [each.path for each in api.grep("kb/a", "seal")] == below


def test_a_run_and_a_pinned_link_see_their_own_trees_in_steps(store, api, small_steps):
    store.seed(documents := some_documents(random.Random(2)))
    api.build_index("kb")
    api.create_snapshot("kb", "then")
    api.link("ann", "kb", at="then")
    api.link("bob", "kb")
    now = {path.replace("a/", "z/"): text for path, text in documents.items()}
    gone = [path for path in in_order(now, "walrus") if "/" not in path][::2]
    with api.tools("bob") as run:
        run.move("kb/a", "kb/z")
        for path in gone:
            run.read(f"kb/{path}")
            run.delete(f"kb/{path}")
            del now[path]
        assert tool_paths(run, "walrus") == in_order(now, "walrus")
    api.write("kb/later.md", b"walrus")
    with api.tools("ann") as run:
        for pattern, word in (("walrus", "walrus"), ("[w][a]", "wa"), ("seal 1", "seal 1")):
            assert tool_paths(run, pattern) == in_order(documents, word)


def test_a_page_reads_only_the_start_of_a_large_folder(store, api, scanned):
    store.seed({f"{n:04}": f"walrus {n}\n" + "." * 4000 for n in range(900)})
    api.link("ann", "kb")
    with api.tools("ann") as run:
        rows = run.grep("walrus", offset=50).splitlines()
    assert rows[:-1] == [f"kb/{n:04}:1:walrus {n}" for n in range(50, 150)]
    assert 150 < sum(scanned) < 300


def test_damaged_bytes_are_not_matched(store, api):
    store.seed({"a": "seal\n"})
    store.sql("update kbfs.blobs set data = 'walr\n' where data = 'seal\n'")
    with pytest.raises(kbfs.KbfsError, match="damaged"):
        api.grep("kb", "walr")
    api.delete_base("kb")


def test_names_alone_are_those_of_the_documents_that_match(store, api):
    texts = ["a cafe\n", "cafe", "cafe\u0301", "cafe\u0301 cafe", "cafe…", "cafes\r\n", "CAFE", ""]
    documents = {
        f"{n}.{codec}": text.encode(codec, "ignore")
        for n, text in enumerate(texts)
        for codec in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
    }
    store.seed(documents | {"binary": b"\0cafe\0", "wide": b"\xff\xfecafe"})
    flags = [{}, {"words": True}, {"whole_lines": True}, {"invert": True}, {"ignore_case": True}]
    for pattern, options in [*(("cafe", each) for each in flags), ("^cafe", {}), ("cafes?$", {})]:
        whole, names = (
            [(e.path, bool(e.lines)) for e in api.grep("kb", pattern, **options, **more)]
            for more in ({"every_document": True}, {"every_document": True, "names_only": True})
        )
        assert names == whole and {is_match for _, is_match in names} == {True, False}
    assert not api.grep("kb", "cafe", most=0, names_only=True)


def test_the_first_names_come_before_the_scan_goes_on(store, api, scanned):
    store.seed({f"{n:04}": "walrus\n" for n in range(600)} | {"0000": "walrus seal\n"})
    for word, count in (("seal", 1), ("walrus", 200)):
        steps = []
        scanned.clear()
        api.grep("kb", word, names_only=True, found=lambda _, to=steps: to.append(len(scanned)))
        assert steps[:count] == [1] * count and len(scanned) > 1
