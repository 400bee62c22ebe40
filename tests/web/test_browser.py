"""The main flows, in Chromium."""

from playwright.sync_api import expect

from tests.support import TEXT, errno_of
from tests.web.browsing import press, shows

PIXEL = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7">{}</svg>'
SCRIPT = "<script>document.title = 'ran'</script>"
GUIDE = f"""# Guide

| a | b |
|--:|---|
| 1 | [next](../plan.md#the-end) |

![dot](dot.svg) ![far](http://far.invalid/x.png) [run](javascript:alert(1)) [out](../../x)
<img src=x onerror="document.title = 'ran'"> {SCRIPT}
"""
ODD = 'a <b> "q" 100% _ \\ #? -😀\nend.md'


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_browsing_and_changing_documents(store, page, tmp_path):
    shows(page, "There are no bases yet")
    store.seed({"d/guide.md": GUIDE, "d/dot.svg": PIXEL.format(SCRIPT), "plan.md": "# The end\n"})
    store.put(ODD, "odd")
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    for name in ("kb", "d", "guide.md"):
        press(page, name)
    article = page.locator("article")
    assert article.locator("td").first.evaluate("e => getComputedStyle(e).textAlign") == "right"
    page.wait_for_load_state()
    expect(article.locator("img")).to_have_js_property("naturalWidth", 7)
    assert SCRIPT in article.inner_text() and "ran" not in page.title() and fits(page)
    assert article.locator("a[href]").evaluate_all(
        "all => all.map(a => a.getAttribute('href'))"
    ) == [
        "/b/kb/files/plan.md#md-the-end",
        "http://far.invalid/x.png",
        "/b/kb/files/d/x.md",
    ]
    press(page, "next")
    expect(page.locator(":target")).to_have_text("The end")

    press(page, "Documents")
    press(page, ODD.replace("\n", "\\n"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text() == "odd"
    press(page, "Rename")
    page.get_by_label("New path").fill("n/even.md")
    press(page, "Rename")
    press(page, "Delete")
    press(page, "Move it to the trash")
    assert "n/even.md" not in store.ls()
    press(page, "New document")
    expect(page.get_by_label("Name")).to_be_focused()
    page.keyboard.type("even.md")
    page.keyboard.press("Tab")
    page.keyboard.type("by keyboard")
    with page.expect_navigation():
        page.keyboard.press("Control+s")
    press(page, "Trash")
    press(page, "Restore n/even.md")
    page.get_by_label("Path").fill("back.md")
    press(page, "Restore")
    assert (store.text("n/even.md"), store.text("back.md")) == ("by keyboard", "odd")

    store.cli("base", "set", "kb", "--max-size", "1K")
    page.goto("/b/kb/upload")
    assert fits(page)
    (tmp_path / "huge").write_bytes(b"x" * 8 * 2**20)
    page.get_by_label("Files").set_input_files(tmp_path / "huge")
    press(page, "Upload")
    shows(page, "Nothing was uploaded: this base takes at most 1 KiB")
    files = [
        {"name": n, "mimeType": "text/plain", "buffer": b"caf\xe9"} for n in ('é "1"', "plan.md")
    ]
    page.get_by_label("Files").set_input_files(files)
    press(page, "Upload")
    shows(page, "These names were taken")
    press(page, "Documents")
    press(page, 'é "1"')
    shows(page, "café")
    assert (store.bytes('é "1"'), store.refused(store.conflicts()[0])) == (b"caf\xe9", b"caf\xe9")

    press(page, "Search")
    page.get_by_role("searchbox").fill("THE END")
    page.get_by_label("Where").select_option("text")
    press(page, "Search")
    expect(page.locator("mark")).to_have_text("The end")
    press(page, "Settings")
    press(page, "Link an agent")
    page.get_by_label("Agent").fill("cy")
    press(page, "Link")
    press(page, "Unlink ann")
    assert [link["agent"] for link in store.json("agent", "list")] == ["bob", "cy"]
    for typed, left in (("k", 6), ("kb", 0)):
        page.get_by_label("To confirm").fill(typed)
        press(page, "Empty this base")
        assert len(store.ls()) == left


def test_an_edit_that_races_a_mount(store, page):
    windows = "\ufeff\r\n" + TEXT.replace("\n", "\r\n")
    store.seed({"f.md": windows})
    mount, editor = store.mount(), page.get_by_role("textbox", name="Text")
    page.goto("/b/kb/edit/f.md")
    press(page, "Save")
    shows(page, "no version was made")

    press(page, "Edit")
    mine = "\n" + TEXT.replace("line 2\n", "mine </textarea> &amp;\n")
    editor.fill(mine)
    page.once("dialog", lambda leaving: leaving.accept())
    mount.sh("sed -i 's/line 9/theirs/' f.md")
    page.reload()  # the draft comes back, and its basis with it
    press(page, "Save")
    shows(page, "ann saved version 2")
    expect(editor).to_have_value(mine)
    expect(page.locator(".line.left").last).to_contain_text("theirs")
    press(page, "Merge both")
    expect(page.locator(".line.right")).to_contain_text("mine </textarea>")
    assert "mine" not in store.text("f.md")
    press(page, "Save")
    both = windows.replace("line 2\r", "mine </textarea> &amp;\r").replace("line 9", "theirs")
    assert (store.text("f.md"), store.conflicts()) == (both, [])

    mount.unmount()
    press(page, "Edit")
    editor.fill(editor.input_value().replace("line 15", "page"))
    store.turn("sed -i 's/line 15/agent/' f.md")
    press(page, "Save")
    press(page, "Merge by hand")
    assert "<<<<<<< theirs\nagent\n=======\npage\n>>>>>>> yours\n" in editor.input_value()
    press(page, "Save")
    shows(page, "still has <<<<<<< markers")
    editor.fill("settled\n")
    press(page, "Save")
    assert (store.text("f.md"), store.conflicts()) == ("\ufeffsettled\r\n", [])

    press(page, "Edit")
    editor.fill("typed before\n")
    press(page, "Save")
    store.put("f.md", "newer\n")
    page.go_back()  # the browser puts the typed text in again
    expect(editor).to_have_value("typed before\n")
    press(page, "Save")
    editor.fill("typed after the refusal")
    page.once("dialog", lambda leaving: leaving.accept())
    page.reload()
    expect(editor).to_have_value("typed after the refusal")
    assert store.text("f.md") == "newer\n"
    press(page, "Save mine over theirs")
    assert store.conflicts() == []

    press(page, "History")
    press(page, "Version 1")
    press(page, "Restore version 1")
    assert store.text("f.md") == windows
    authors = [each["author"] for each in store.json("log", "kb/f.md")]
    assert authors[1:6] == ["ann", "owner", "ann", "owner", "owner"]


def test_deciding_conflicts_and_holds_and_undoing(store, page):
    names = ("stored", "refused", "merged", "hand")
    store.seed(dict.fromkeys(names, TEXT))
    mount, theirs = store.mount(), TEXT.replace("line 2\n", "theirs\n")
    mine = TEXT.replace("line 9\n", "mine\n")
    for name in names:
        store.put(name, theirs)
        errno_of((mount.kb / name).write_text, mine)
    page.reload()
    shows(page, "ann is at work")
    mount.unmount()
    press(page, "kb/refused")
    expect(page.locator(".head").first).to_contain_text("Refused by ann")
    store.put("refused", "since the page was shown")
    press(page, "Keep the refused text")
    shows(page, "has changed since")
    press(page, "Keep the refused text")
    for name, button in (("stored", "Keep the stored text"), ("merged", "Merge both")):
        press(page, f"kb/{name}")
        expect(page.locator(".compare").last.locator(".line.right")).to_have_text("9mine")
        press(page, button)
    press(page, "kb/hand")
    press(page, "Edit by hand")
    page.get_by_role("textbox").fill("by hand")
    press(page, "Save")
    merged = theirs.replace("line 9\n", "mine\n")
    texts = {"stored": theirs, "refused": mine, "merged": merged, "hand": "by hand"}
    assert (store.texts(), store.conflicts()) == (texts, [])
    for number, words in enumerate(("as it was", "kept the refused", "merged", "of their own"), 1):
        page.goto(f"/conflicts/{number}")
        shows(page, words)

    for button, left in (("Keep the documents", texts), ("Delete 4 documents", {})):
        store.turn("rm *")
        press(page, "Bases")
        press(page, "4 deletions by ann in kb")
        shows(page, "They would leave the base empty")
        press(page, button)
        assert (store.texts(), store.holds()) == (left, [])
    press(page, "See it, or undo it")
    press(page, "Undo this run")
    shows(page, "Took back 4 changes")
    assert store.texts() == texts


def test_reviewing_a_proposal(store, page, site):
    store.seed({"plan.md": TEXT, "old.md": "old\n", "keep.md": "keep\n"}, review=True)
    store.turn(f"sed -i 's/line 2$/two/' plan.md; rm old.md; echo \"{SCRIPT}\" > new.md")
    store.turn("echo more >> keep.md")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/decisions")
    press(page, "3 changes by ann in kb")
    expect(page.locator(".line.right")).to_have_text([SCRIPT, "two"])
    assert fits(page)
    page.get_by_label("old.md").uncheck()
    page.keyboard.press("Enter")
    store.put("plan.md", TEXT.replace("line 19", "nineteen"))
    press(page, "Approve what is ticked")
    shows(page, "Nothing was changed. The base has changed since")
    shows(page, "Others have edited this since")
    expect(page.get_by_label("old.md")).not_to_be_checked()
    press(page, "Approve what is ticked")
    shows(page, "Applied 2 changes.")
    merged = TEXT.replace("line 19", "nineteen").replace("line 2\n", "two\n")
    landed = {"plan.md": merged, "old.md": "old\n", "keep.md": "keep\n", "new.md": f"{SCRIPT}\n"}
    assert store.texts() == landed
    assert "approved already" in site.post("/proposals/1/approve", expect="again").text

    press(page, "1 change by ann in kb")
    page.get_by_label("Reason").fill("Not now.")
    press(page, "Reject all of it")
    shows(page, "Nothing is waiting")
    page.goto("/proposals/2")
    shows(page, 'rejected by owner. The reason given: "Not now."')
    assert store.texts() == landed


def test_a_text_that_may_be_cut_short_is_decided_only_on_purpose(store, page):
    store.seed({"f": "".join(f"line {n}\n" for n in range(2000))})
    mount = store.mount()
    store.put("f", "theirs\n")
    mount.sh("seq -f 'line %g' 0 1999 | head -c 4096 | dd of=f bs=4096 iflag=fullblock", ok=False)
    page.goto("/conflicts/1")
    page.get_by_role("checkbox").check()
    page.keyboard.press("Enter")
    store.rm("f")
    press(page, "Edit by hand")
    shows(page, "may be cut short")
    assert store.kinds() == [("stale-write", "f", "open")]
