"""A store with some of everything: history, trash, conflicts, a hold, a credential and rules."""

from datetime import UTC, datetime
from typing import NamedTuple

from tests.support import TEXT

LARGE = bytes(range(256)) * 3000  # more than one chunk
THEIRS = TEXT.replace("line 1\n", "theirs\n")
MINE = TEXT.replace("line 20\n", "mine\n")
KINDS = ["already-exists", "deleted", "stale-delete", "stale-rename", "stale-write"]


class Scene(NamedTuple):
    template: str  # the database's name
    run: str  # a run that wrote, moved and deleted
    conflicts: dict[str, int]  # by kind
    hold: int
    credential: str
    ids: set[str]  # of every run and node
    made: datetime


def furnish(store, name):
    raced = dict.fromkeys(("stale", "gone", "doomed", "moved"), TEXT)
    notes = {"notes/a.md": "one\n", "notes/b.md": "needle\n", "notes/old.md": "old\n"}
    store.fill(raced | notes | {"large": LARGE, "junk": "junk\n", "secret": "Initech\n"})
    store.fill({"x": "1", "d/y": "2"}, "attic")
    store.cli("base", "set", "kb", "--deny=Acme", "--block-secrets", "--max-delete=50")
    store.cli("base", "set", "attic", "--retention=30d", "--max-size=1M")
    store.cli("link", "bob", "kb", "--read-only", "--no-empty")
    agent = store.as_agent()

    first = store.mount("ann", "--label=tidying", env=agent)
    first.sh("echo two >> notes/a.md; mv notes/old.md notes/new.md; rm junk; ln -s large link")
    store.end(first)

    second = store.mount("ann", env=agent)
    second.sh("rm doomed; mv moved mine; rm -r ../attic/*")
    for path in ("stale", "taken", "doomed"):
        store.overwrite(path, THEIRS)
    store.cli("rm", "kb/gone")
    store.cli("mv", "kb/moved", "kb/theirs")
    (store.folder / "mine").write_text(MINE)
    for path in ("stale", "taken", "gone"):
        second.sh(f"cat '{store.folder}/mine' > {path}", ok=False)
    store.end(second, code=3)

    conflicts = {each["kind"]: each["id"] for each in store.json("conflicts", code=None)}
    assert sorted(conflicts) == KINDS
    (hold,) = store.json("holds", code=None)
    ids = store.sql("select id from kbfs.runs union select id::text from kbfs.nodes")
    return Scene(
        name,
        first.run,
        conflicts,
        hold["id"],
        agent["KBFS_DATABASE_URL"],
        {each for (each,) in ids},
        datetime.now(UTC),
    )
