"""A store that a released kbfs has filled with some of everything that it could store."""

from typing import NamedTuple

from tests.support import TEXT
from tools.release import Installed

LARGE = bytes(range(256)) * 3000  # more than one chunk
THEIRS = TEXT.replace("line 1\n", "theirs\n")
MINE = TEXT.replace("line 20\n", "mine\n")
KINDS = ["already-exists", "deleted", "stale-delete", "stale-rename", "stale-write"]
SYNCED = {"kept.md": "kept\n", "edited.md": "first\n", "dropped.md": "dropped\n"}


class Scene(NamedTuple):
    installed: Installed  # the release that made it
    template: str  # the database's name
    run: str  # a run that wrote, moved and deleted
    conflicts: dict[str, int]  # by kind
    hold: int
    credential: str  # of the agent ann


def furnish(store, name, version):
    raced = dict.fromkeys(("stale", "gone", "doomed", "moved"), TEXT)
    notes = {"notes/a.md": "one\n", "notes/b.md": "needle\n", "notes/old.md": "old\n"}
    others = {"large": LARGE, "junk": "junk\n", "secret": "Initech\n"}
    for base, files in {"kb": raced | notes | others, "attic": {"x": "1", "d/y": "2"}}.items():
        store.cli("import", base, store.source(base, files))
        store.cli("link", "ann", base)
    store.cli("base", "set", "kb", "--deny=Acme", "--block-secrets", "--max-delete=50")
    store.cli("base", "set", "attic", "--retention=30d", "--max-size=1M")
    store.cli("link", "bob", "kb", "--read-only", "--no-empty")
    credential = store.json("agent", "credential", "ann")["url"]
    agent = store.logged_in(credential)

    first = store.mount("ann", "--label=tidying", env=agent)
    first.sh("echo two >> notes/a.md; mv notes/old.md notes/new.md; rm junk; ln -s large link")
    store.end(first)

    second = store.mount("ann", env=agent)
    second.sh("rm doomed; mv moved mine; rm -r ../attic/*")
    for path in ("stale", "taken", "doomed"):
        store.cli("put", f"kb/{path}", "--force", stdin=THEIRS)
    store.cli("rm", "kb/gone")
    store.cli("mv", "kb/moved", "kb/theirs")
    (store.folder / "mine").write_text(MINE)
    for path in ("stale", "taken", "gone"):
        second.sh(f"cat '{store.folder}/mine' > {path}", ok=False)
    store.end(second, code=3)

    if version != "0.1.0":
        _add_review_members_index_and_sync(store)
    conflicts = {each["kind"]: each["id"] for each in store.json("conflicts", code=None)}
    assert sorted(conflicts) == KINDS
    (hold,) = store.json("holds", code=None)
    return Scene(store.installed, name, first.run, conflicts, hold["id"], credential)


def _add_review_members_index_and_sync(store):
    store.cli("link", "cy", "kb", "--review", "--write=notes", "--as=wiki")
    for script in ("echo proposed >> b.md; echo c > c.md", "rm new.md"):
        store.cli(
            *("run", "cy", "--at", store.mount_point()),
            *("--", "sh", "-ec", f"cd wiki/notes; {script}"),
            code=None,
        )
    store.cli("member", "add", "maria", "kb", "--role=editor")
    store.cli("index", "kb")
    store.cli("import", "docs", store.source("docs", SYNCED), "--sync")
