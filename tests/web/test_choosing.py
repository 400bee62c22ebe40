"""What lands is what the person has chosen, and the page then says what has happened."""

import re

import pytest
from playwright.sync_api import expect

import kbfs
from tests.support import TEXT, errno_of, wait_for
from tests.web.browsing import press, shows
from tests.web.test_people import SECRET, person
from tests.web.test_settling import refuse


@pytest.fixture
def api(store):
    with kbfs.connect(store.url, author="bo") as api:
        yield api


@pytest.fixture
def plain(site, browser):
    """A browser without JavaScript."""
    page = browser.new_context(base_url=f"http://{site.host}", java_script_enabled=False).new_page()
    page.goto(site.url)
    return page


def box(page, path):
    return page.locator("label.change").filter(has_text=re.compile(rf"\s{path}\s")).locator("input")


def upload(client, files):
    parts = [f'name="key"\r\n\r\n{client.key}']
    parts += [f'name="files"; filename="{name}"\r\n\r\n{text}' for name, text in files.items()]
    body = "".join(f"--cut\r\nContent-Disposition: form-data; {each}\r\n" for each in parts)
    kind = "multipart/form-data; boundary=cut"
    return client.ask("/b/kb/upload", body=f"{body}--cut--\r\n", content_type=kind)


def test_a_proposal_s_ticks_reach_a_second_tab(store, page):
    store.seed({"stays": "1"}, review=True)
    store.turn("for each in a b c; do echo new > $each; done")
    page.goto("/proposals/1")
    box(page, "a").uncheck()
    other = page.context.new_page()
    other.goto("/proposals/1")
    box(page, "b").uncheck()
    expect(box(other, "b")).not_to_be_checked()
    other.get_by_label("Reason").fill("Only c is right.")
    press(other, "Approve what is ticked")
    assert [*store.texts()] == ["c", "stays"]
    page.reload()
    shows(page, "Only c is right.")
    expect(page.locator(".change .tag:last-child")).to_have_text(["Dropped", "Dropped", "Landed"])


def test_ticks_survive_paging_and_the_whole_diff_without_javascript(store, plain):
    store.seed({"stays": "1"}, review=True)
    with kbfs.connect(store.url) as api, api.tools("ann") as run:
        run.write("kb/d000", "line\n" * 1100)
        for number in range(1, 4):
            run.write(f"kb/d{number:03}", "new")
    store.turn("mkdir $(seq -f e%03g 901)")
    plain.goto("/proposals/1")
    box(plain, "d001").uncheck()
    press(plain, "Show every line")
    press(plain, "Approve what is ticked")
    assert [*store.texts()] == ["d000", "d002", "d003", "stays"]
    plain.goto("/proposals/2")
    for name, button in (("e002/", "Next page"), ("e052/", "First page")):
        box(plain, name).uncheck()
        press(plain, button)
    expect(box(plain, "e002/")).not_to_be_checked()
    press(plain, "Approve what is ticked")
    shows(plain, "Applied 899 changes.")
    assert not {"e002", "e052"} & {*store.folders()}


def test_a_run_s_decisions_are_filtered_and_their_ticks_survive_paging(store, api, plain):
    store.seed({f"d{number}": "stored" for number in range(53)})
    with api.tools("ann") as first, api.tools("ann") as second:
        for number in range(53):
            run = second if number == 52 else first
            run.read(f"kb/d{number}")
            store.put(f"d{number}", "theirs")
            with pytest.raises(kbfs.Refused):
                run.write(f"kb/d{number}", "mine")
    plain.goto(f"/runs/{first.id}")
    expect(plain.get_by_role("checkbox", name="Conflict")).to_have_count(50)
    press(plain, "There are more conflicts.")
    for id, button in ((52, "Next page"), (1, "Make the changes…")):
        expect(plain.get_by_label("Conflict 53")).to_have_count(0)
        plain.get_by_label(f"Conflict {id}", exact=True).check()
        press(plain, button)
    press(plain, "Settle what is ticked")
    assert {name for name, text in store.texts().items() if text == "mine"} == {"d0", "d51"}
    press(plain, "See the run")
    press(plain, "Undo this run")
    assert {*store.texts().values()} == {"theirs"}


def test_a_second_round_offers_no_older_attempt(store, api, page):
    store.seed({"a": "stored"})
    for text in ("first", "second", "third"):
        refuse(api, "kb/a", text, expect=0)
    page.goto("/decisions/settle?way=apply&every=1")
    press(page, "Settle what is ticked")
    page.goto("/decisions/settle?way=apply&every=1")
    shows(page, "has a later attempt now")
    expect(page.get_by_role("button", name="Settle")).to_have_count(0)
    assert store.text("a") == "third"


def test_the_second_half_of_a_double_click_presses_nothing(store, plain):
    store.seed(dict.fromkeys("abcd", "1"))
    for name in "abc":
        store.rm(name)
    plain.goto("/b/kb/trash")
    # With the browser's clock stopped, each click is as early as a double click's second.
    clock = plain.context.new_cdp_session(plain)
    clock.send("Animation.enable")
    clock.send("Animation.setPlaybackRate", {"playbackRate": 0})
    press(plain, "Restore b")
    where = plain.get_by_role("button", name="Restore c").bounding_box()
    plain.mouse.click(where["x"] + 9, where["y"] + 9)
    clock.send("Animation.setPlaybackRate", {"playbackRate": 1})
    press(plain, "Restore a")
    assert [*store.texts()] == ["a", "b", "d"]


def test_a_folder_and_an_old_version_are_restored_where_they_are_shown(store, page):
    store.seed({f"f/deep/{number}": "1" for number in range(60)} | {"a": "one", "b": "1"})
    store.cli("rm", "-r", "kb/f")
    for text in ("two", "three"):
        store.put("a", text)
    page.goto("/b/kb/trash")
    press(page, "Restore the folder f")
    shows(page, "Restored 60 documents.")
    for address, version, text in (
        ("history/a?from=1&version=3", 1, "one"),
        ("files/a?version=2", 2, "two"),
    ):
        page.goto(f"/b/kb/{address}")
        press(page, f"Restore version {version}")
        assert store.text("a") == text
    id = store.ls()["a"].id
    store.rm("a")
    store.put("a", "another")
    page.goto(f"/b/kb/history/a?id={id}&version=3")
    press(page, "Restore version 3")
    page.get_by_label("Path").fill("newdir/")
    press(page, "Restore")
    assert (store.text("newdir/a"), store.text("a")) == ("three", "another")


def test_a_document_that_was_edited_and_deleted_comes_back_only_as_shown(store, page):
    store.seed({"a": TEXT, "b": "1"})
    store.cli("base", "set", "kb", "--deny", "acme")
    page.goto("/b/kb/edit/a")
    editor, mine = page.get_by_role("textbox", name="Text"), TEXT.replace("line 9\n", "mine\n")
    editor.fill(mine)
    store.put("a", TEXT.replace("line 2\n", "theirs\n"))
    store.rm("a")
    press(page, "Save")
    shows(page, "saved version 2, and then it was deleted")
    other = page.context.new_page()
    other.goto("/conflicts/1")
    expect(other.locator(".line.left").first).to_contain_text("theirs")
    press(other, "Edit by hand")
    both = mine.replace("line 2\n", "theirs\n")
    expect(other.get_by_role("textbox", name="Text")).to_have_value(both)
    press(page, "Merge both")
    editor.fill(f"{both}Acme")
    press(page, "Save")
    shows(page, "Not saved. ")
    assert "a" not in store.ls()
    editor.fill(both)
    press(page, "Save")
    assert (store.text("a"), store.ls()["a"].version, store.conflicts()) == (both, 3, [])
    page.goto("/conflicts/1")
    press(page, "See version 3")
    shows(page, "What version 3 changed")


def test_a_closed_conflict_that_overwrote_keeps_its_sides(store, page):
    store.seed({"a": TEXT})
    mount = store.mount()
    store.put("a", TEXT + "theirs\n")
    errno_of((mount.kb / "a").write_text, TEXT + "mine\n")
    mount.sh("cat a")
    (mount.kb / "a").write_text(TEXT + "mine\n")
    mount.unmount()
    (id,) = (each.id for each in store.conflicts() if each.state == "overwrote")
    for button in ("Keep the stored text", "See version 3"):
        page.goto(f"/conflicts/{id}")
        shows(page, "ann saved again after a refusal")
        expect(page.locator(".line.left").first).to_contain_text("mine")
        expect(page.locator(".line.right").first).to_contain_text("theirs")
        press(page, button)


def test_what_changed_nothing_is_not_told_as_done(store, site):
    store.seed({"a": "1\n"}, review=True)
    store.turn("echo 2 > a")
    store.put("a", "theirs\n")
    fingerprint = store.json("proposals", "show", "1")["fingerprint"]
    done = site.post("/proposals/1/approve", expect=fingerprint)
    assert "Nothing landed." in site.ask(done.headers["location"]).text
    page = site.ask("/proposals/1").text
    assert "Became a conflict" in page and "See what landed" not in page
    store.cli("base", "set", "kb", "--deny", "acme")
    assert site.post("/b/kb/rename/a", id=store.ls()["a"].id, target="acme").status == 403
    site.post("/b/kb/mkdir", name="made")
    told = re.findall(r'href="/runs/\w+">(.*?)</a>', site.ask("/runs").text)
    assert told[:3] == [
        "owner made a folder",
        "owner asked to rename",
        "ann (approved by owner) asked to approve a proposal",
    ]


def test_an_upload_that_is_cut_off_says_how_far_it_came(store, serve, proxy):
    store.seed({})
    site = serve(KBFS_DATABASE_URL=proxy.url, KBFS_TIMEOUT="1")
    site.enter()
    files = {f"f{number}": f"text {number}" for number in range(5)}
    proxy.cut_answer_to(b"text 2", stay_down=True)
    answer = upload(site, files)
    assert "Of 5 files, 2 had been stored. f2 may have been too, and the 2 after" in answer.text
    proxy.down = False
    wait_for(lambda: upload(site, files).status == 303)
    assert (store.texts(), store.conflicts()) == (files, [])


def test_an_editor_chooses_about_their_own_uploads_and_no_other_s(store, serve, api):
    store.seed(dict.fromkeys("abc", "stored"))
    api.add_member("ed", "kb", "editor")
    refuse(api, "kb/c", "another's", expect=0)
    ed = person(serve("--user-header", "X-Forwarded-Email", KBFS_PROXY_SECRET=SECRET), "ed")
    asked = ed.ask(upload(ed, {"a": "mine", "b": "mine"}).headers["location"]).text
    first, _ = re.findall('name="item" value="(.*?)"', asked)
    assert ed.post("/b/kb/taken", way="apply", item=first).status == 303
    assert "Keep the stored text" in ed.ask("/conflicts/3").text
    assert ed.post("/conflicts/3", keep="stored", id=store.ls()["b"].id, version=1).status == 303
    assert ed.post("/b/kb/taken", way="keep", item="conflict:1:").status == 403
    assert store.texts() == {"a": "mine", "b": "stored", "c": "stored"}
    assert [each.id for each in store.conflicts()] == [1]
