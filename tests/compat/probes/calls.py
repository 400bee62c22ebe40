"""Calls every method of `kbfs.Store` on a copy of the scene, and prints the answers as JSON."""

import dataclasses
import json
import os

import kbfs

answers = {}


def plain(value):
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | kbfs.Stream):
        return [plain(each) for each in value]
    return value if isinstance(value, int | float | None) else str(value)


def call(method, *args, **options):
    answer = getattr(store, method)(*args, **options)
    answers.setdefault(method, []).append(plain(answer))
    return answer


def pages(method, *args):
    page = call(method, *args, limit=1)
    while page.next:
        page = call(method, *args, after=page.next, limit=1)


def read():
    for method in ("bases", "links", "waiting", "recover"):
        call(method)
    for method in ("base", "documents", "children", "trash", "feed"):
        call(method, "kb")
    for method in ("read", "stream", "versions", "diff"):
        call(method, "kb/notes/a.md")
    call("scan", "kb", deny=["Initech"])
    call("prompt", "ann")
    call("locate", "kb", call("stat", "kb/notes/a.md").id)
    call("browse", "kb", folders_only=True)
    call("find", "kb", "a", anywhere=False)
    pages("browse", "kb")
    pages("find", "kb", ".md")
    pages("search", "kb", "theirs")
    pages("browse_trash", "kb")
    pages("browse_runs")
    pages("browse_conflicts")
    for run in call("runs"):
        for method in ("run_info", "run_details", "browse_changes"):
            call(method, run.id)
    for conflict in call("conflicts"):
        call("conflict", conflict.id)
        if conflict.kind == "stale-write":
            for method in ("conflict_bytes", "conflict_stream", "conflict_diffs"):
                call(method, conflict.id)
    (hold,) = call("holds")
    call("hold", hold.id)
    call("hold_entries", hold.id)
    pages("browse_hold", hold.id)


def change():
    (run,) = (each.id for each in store.runs() if each.label == "tidying")
    (stale,) = (each.id for each in store.conflicts() if each.kind == "stale-write")
    call("diff_run", run)
    call("export_folder", "attic", "exported")
    call("create_base", "spare")
    call("import_folder", "spare", "exported")
    call("configure_base", "spare", deny=["Globex"], max_size=5000)
    call("link", "cy", "spare")
    answers["credential"] = store.credential("cy").startswith("postgresql://")
    call("revoke_credential", "cy")
    with kbfs.mount("cy", "at") as mounted:
        for path in ("x", "d/y"):
            (mounted.path / "spare" / path).unlink()
    answers["a run's report"] = plain(mounted.report)
    call("dismiss_hold", store.holds(base="spare")[0].id)
    call("unlink", "cy", "spare")
    call("empty", "spare")
    call("delete_base", "spare")
    call("make_folder", "kb/made")
    call("write", "kb/made/a", b"text")
    call("move", "kb/made/a", "kb/made/b")
    call("remove", "kb/made", recursive=True)
    call("restore", "kb/gone")
    call("undo", run)
    call("resolve", stale, "merged")
    call("confirm_hold", store.holds()[0].id)
    call("documents", "kb")


with kbfs.connect() as store:
    os.mkdir("at")
    read()
    change()
methods = {name for name in dir(kbfs.Store) if not name.startswith("_")}
print(json.dumps({"answers": answers, "left out": sorted(methods - answers.keys())}))
