"""Forms that are sent twice, or late."""

import re

import pytest

import kbfs


def test_a_double_click_gives_the_true_result_once(store, site):
    store.seed({"a": "1", "b": "2", "c": "3"})
    ids = {path: node.id for path, node in store.ls().items()}
    run = store.turn("echo more >> c")
    store.turn("rm *")
    store.turn("rm *")
    with kbfs.connect(store.url) as api, pytest.raises(kbfs.Refused):
        api.write("kb/c", b"late", expect=0)
    for address, form, words in [
        ("/conflicts/1", {"keep": "stored", "id": ids["c"], "version": 2}, "Resolved"),
        (f"/runs/{run}/undo", {}, "Took back 1 change"),
        ("/holds/1/dismiss", {}, "Kept the documents"),
        ("/b/kb/rename/a", {"id": ids["a"], "target": "z"}, "Renamed from a"),
        ("/b/kb/delete/b", {"id": ids["b"], "version": 1}, "Deleted b"),
        ("/b/kb/new", {"name": "n", "version": 0, "text": "x"}, "Created"),
        ("/holds/2/confirm", {}, "Deleted 0 documents"),
        ("/b/kb/empty", {"name": "kb"}, "Deleted 3 documents"),
        ("/", {"name": "other"}, "Created other"),
    ]:
        assert words in site.follow(site.click_twice(address, **form)).text, address
    assert site.post("/", shown="anew", name="other").status == 409


def test_a_rename_moves_into_a_folder_only_when_asked(store, site):
    store.seed({"a.md": "a", "b.md": "b", "d/x": "x", "e/y": "y"})

    def rename(path, target):
        with kbfs.connect(store.url) as api:
            return site.post(f"/b/kb/rename/{path}", id=api.stat(f"kb/{path}").id, target=target)

    for path, target in (("d", "e"), ("a.md", "e"), ("a.md", "b.md ")):
        assert "is taken" in rename(path, target).text
    for path, target in (("a.md", "archive/"), ("b.md", " c.md "), ("d", "e/"), ("e/y", "/")):
        assert rename(path, target).status == 303
    assert sorted(store.ls()) == ["archive/a.md", "c.md", "e/d/x", "y"]


def upload(site, address, **fields):
    parts = [(f'name="{name}"', value) for name, value in ({"key": site.key} | fields).items()]
    parts.append(('name="files"; filename="up.md"', "uploaded"))
    body = "".join(f"--x\r\nContent-Disposition: form-data; {h}\r\n\r\n{v}\r\n" for h, v in parts)
    return site.ask(
        address, body=f"{body}--x--\r\n", content_type="multipart/form-data; boundary=x"
    )


def test_a_refusal_does_not_look_like_a_success(store, site):
    store.seed({"a": "1"})
    store.put("a", "2")
    seen = {"id": store.ls()["a"].id, "version": 2}
    store.put("a", "3")
    for answer in (
        site.post("/b/kb/history/a", to=1, **seen),
        upload(site, "/b/kb/upload/a", **seen),
    ):
        assert 'class="notice warning" role="status"' in site.ask(answer.headers["location"]).text
    assert store.text("a") == "3"


def test_a_form_for_a_folder_that_has_left_says_so(store, site):
    store.seed({"d/a": "1"})
    pages = [site.ask(f"/b/kb/{form}/d").text for form in ("upload", "mkdir", "new")]
    (folder,) = {re.search(r'name="folder" value="(.+?)"', page)[1] for page in pages}
    store.mv("d", "moved")
    for answer in (
        upload(site, "/b/kb/upload/d", folder=folder),
        site.post("/b/kb/mkdir/d", folder=folder, name="e"),
        site.post("/b/kb/new/d", folder=folder, name="n", version=0, text="typed"),
    ):
        assert answer.status == 409 and "moved or deleted" in answer.text
    assert "typed</textarea>" in answer.text and 'name="folder"' not in answer.text
    assert list(store.ls()) == ["moved/a"]


def test_a_folder_is_not_deleted_with_what_came_since_it_was_shown(store, site):
    store.seed({"d/a": "1", "d/sub/b": "2", "d2/c": "3", "e": "4"})

    def form(page):
        return dict(re.findall(r'name="(id|version|revision)" value="(.+?)"', page.text))

    page = site.ask("/b/kb/delete/d")
    for change, *how in (
        (store.put, "d/new", "x"),
        (store.put, "d/sub/b", "y"),
        (store.mv, "e", "d/e"),
    ):
        change(*how)
        page = site.post("/b/kb/delete/d", **form(page))
        assert page.status == 409 and "changed what is in it" in page.text
    store.put("d2/c", "elsewhere")
    assert site.post("/b/kb/delete/d", **form(page)).status == 303
    assert list(store.ls()) == ["d2/c"]


def test_a_form_from_before_a_restart_gives_back_what_was_typed(store, site):
    store.seed({"a": "1"})
    for address, field in (("settings", "deny"), ("link", "write")):
        answer = site.ask(f"/b/kb/{address}", {"key": "from before", field: "typed"})
        assert answer.status == 403 and "typed</textarea>" in answer.text


def test_a_save_says_when_it_changes_the_encoding(store, site):
    store.seed({"f": b"caf\xe9"})
    for version, (typed, is_said) in enumerate((("né", False), ("né →", True), ("→", False)), 1):
        answer = site.post("/b/kb/edit/f", id=store.ls()["f"].id, version=version, text=typed)
        assert ("now in UTF-8" in site.ask(answer.headers["location"]).text) == is_said


def test_a_program_can_store_a_merge_in_one_request(store, site):
    store.seed({"f": "1\n2\n3\n"})
    store.put("f", "one\n2\n3\n")
    id = store.ls()["f"].id
    form = {"id": id, "version": 1, "their_id": id, "their_version": 2, "text": "1\n2\nthree\n"}
    assert site.post("/b/kb/edit/f", action="merge", **form).status == 303
    assert store.text("f") == "one\n2\nthree\n"
