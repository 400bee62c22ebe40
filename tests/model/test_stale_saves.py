"""A sample of the oracle's stale saves, through every way in. The run has opened the newer version
each time, as by `grep -r`, so only the text can give the save away."""

import contextlib

import pytest

import kbfs
from tests.model.identities import as_bytes, is_harmless
from tests.model.test_oracle import real_case
from tests.support import wait_for

# What the run read, what others made of it, and what the run saves.
KNOWN = [
    (
        "alice:/role: dev/bob:/role: dev",
        "alice:/role: dev/bob:/role: dev/locked: true",
        "alice:/role: dev/locked: true/bob:/role: dev",
    ),
    (
        "Deploy/Restart/Migrate/Announce",
        "Deploy/Migrate/Restart/Announce",
        "Deploy/Restart/Migrate (5 min)/Announce",
    ),
    ("host=a/debug=1/password=x # old/port=1", "host=a/debug=1/port=1", "host=a/password=x/port=1"),
    ("item/taxi 20/taxi 20/hotel 90", "item/taxi 20/hotel 90", "item/taxi 20/hotel 90/taxi 20"),
    ("Facts/Refunds take 30 days./Ship.", "Facts/Ship.", "Facts/We pay back in a month./Ship."),
    ("Todo/pay invoice 17/Done/fly", "Todo/Done/fly", "Todo/Done/fly/pay invoice 17 (paid)"),
]


def sample():
    cases = {f"known{n}": [text.split("/") for text in texts] for n, texts in enumerate(KNOWN)}
    for seed in range(40):
        basis, theirs, mine = real_case(seed)
        sides = basis, theirs.result(basis), mine.result(basis)
        if len(set(sides)) == 3 and not is_harmless(basis, theirs, mine):
            cases[f"real{seed}"] = sides
    return {name: [*map(as_bytes, sides)] for name, sides in cases.items()}


@pytest.mark.parametrize("way", ["mount", "live copy", "copy", "tools"])
def test_each_is_refused_and_kept(store, api, way):
    cases = sample()
    store.seed({name: read for name, (read, _, _) in cases.items()})
    options = {"copy": "copy" in way, "live": "live" in way, "database_url": store.url}
    starting = (
        api.tools("ann") if way == "tools" else kbfs.mount("ann", store.mount_point(), **options)
    )
    with starting as run:
        for name, (read, stored, _) in cases.items():
            assert way != "tools" or run.saw(f"kb/{name}", read)
            store.put(name, stored)
        for name, (_, stored, saved) in cases.items():
            if way == "tools":
                run.call("read", {"path": f"kb/{name}", "limit": 1})
                run.call("write", {"path": f"kb/{name}", "content": saved.decode()})
                continue
            file = run.path / "kb" / name
            wait_for(lambda file=file, stored=stored: way == "copy" or file.read_bytes() == stored)
            with contextlib.suppress(OSError):
                file.write_bytes(saved)
    assert {name: store.bytes(name) for name in cases} == {n: c[1] for n, c in cases.items()}
    kept = {each.path: api.conflict_bytes(each.id) for each in store.conflicts()}
    assert kept == {name: saved for name, (_, _, saved) in cases.items()}


@pytest.fixture
def api(store):
    with kbfs.connect(store.url) as api:
        yield api
