"""The list of what has changed since a moment."""

import kbfs


def test_it_lists_what_a_restore_takes_back(store):
    names = ("edited", "gone", "moved", "mode", "replaced", "back", "same", "d/inside")
    store.seed({name: f"{name}\n" for name in names})
    with kbfs.connect(store.url) as api:
        api.create_snapshot("kb", "then")
        store.turn("echo x >> edited; rm gone replaced; mv moved d; chmod +x mode; echo x > back")
        for name in ("new", "replaced", "back"):
            store.put(name, "back\n")
        found = api.changes_since("kb", "then")
        assert [(c.action, c.path, c.old_path, c.old_version) for c in found] == [
            ("move", "d/moved", "moved", 1),
            ("write", "edited", None, 1),
            ("delete", "gone", None, 1),
            ("attributes", "mode", None, 1),
            ("create", "new", None, 0),
            ("write", "replaced", None, 0),
        ]
        assert [(c.action, c.path) for c in api.changes_since("kb/d", "then")] == [
            ("create", "d/moved")
        ]
        assert api.restore("kb", at="then").removed == ["new"]
        assert api.changes_since("kb", "then") == []
