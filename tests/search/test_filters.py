"""Filters apply before the limit, through every way in."""

import pytest

KEPT = "---\r\ntags: [ops, billing]\r\ndate: 2026-03-09\r\n---\r\n"
LONG = "A refund policy comes up once, among many other words that make this text long. "


@pytest.fixture(autouse=True)
def documents(store):
    """Two documents that rank below 150 others."""
    noise = {f"noise/{n}.txt": "refund refund policy" for n in range(150)}
    store.seed(
        noise
        | {
            "ops/a.md": f"\ufeff{KEPT}{LONG}",
            "old/b.md": f"{KEPT}{LONG * 2}".replace("refund", "x", 1),
        }
    )


@pytest.mark.parametrize("query", ["refund", '"refund policy"', "refund PIO-1"])
def test_it_gives_the_unfiltered_hits_that_pass(api, query):
    for _ in ("scanned", "indexed"):
        every = api.rank("kb", query, limit=1000)
        assert {hit.path for hit in every[150:]} == {"ops/a.md", "old/b.md"}
        for only in ({"include": ["*.md"]}, {"exclude": ["noise"]}, {"where": ["tags=ops"]}):
            assert api.rank("kb", query, limit=2, **only) == every[150:]
            assert api.rank("kb", query, limit=1, offset=1, **only) == every[151:]
        (hit,) = api.rank("kb/old", query, include=["old/*"], where=["date=2026"])
        assert hit.path == "old/b.md" and hit in every
        assert api.rank("kb", query, where=["tags=ops", "date<2026"]) == []
        api.build_index("kb")


def test_the_command_filters_outside_a_run_and_inside(store, mode):
    flags = ("-n1", "--where", "tags=billing", "--exclude", "ops/**")
    assert [each["path"] for each in store.json("search", "refund", "kb", *flags)] == ["old/b.md"]
    assert "a number" in store.cli("search", "refund", "kb", "--where", "a>b", code=2).err
    mount = store.mount()
    mount.sh("mv old new; printf -- '---\\ntags: [mine]\\n---\\nrefund' > c.md")
    for flag, path in (("--include 'new/*'", "new/b.md"), ("--where tags=mine", "c.md")):
        assert mount.sh(f"kbfs search refund -n1 {flag}").startswith(f"{path}:")


def test_the_tool_filters(api):
    with api.tools("ann") as tools:

        def search(**only):
            return tools.call("search", {"query": "refund"} | only)

        for only in ({"include": ["kb/old/**"]}, {"where": "tags=ops", "exclude": ["ops/"]}):
            (line,) = search(**only).text.splitlines()
            assert line.startswith("kb/old/b.md:")
        assert "passes the filters" in search(where=["absent"]).text
        assert search(where=[1]).is_error and search(include=["../x"]).is_error
    with pytest.raises(TypeError):
        api.rank("kb", "refund", where="tags=ops")
