import pytest

from kbfs.conflicts.resolving import resolve
from kbfs.model.errors import KbfsError, Refused
from tests.model.driver import FLAGS, Driver
from tests.support import TEXT

BASIS = "\ufeff" + TEXT.replace("\n", "\r\n").removesuffix("\r\n")
THEIRS = BASIS.replace("line 3", "theirs")
MINE = BASIS.replace("line 17", "mine")


def conflict(store, mine=MINE, meanwhile=lambda store: store.put("f", THEIRS)):
    store.seed({"f": BASIS, "anchor": ""})
    driver = Driver(store, "ann")
    opened = driver.open("f", FLAGS["replace"])
    opened.write(mine.encode())
    meanwhile(store)
    with pytest.raises(Refused):
        opened.close()
    return store.conflicts()[0].id, driver


def test_show_gives_what_each_side_did_to_the_basis(store):
    number, _ = conflict(store)
    shown = store.json("conflicts", "show", str(number))
    assert "-line 3\r\n+theirs\r\n" in shown["stored_diff"] and "mine" not in shown["stored_diff"]
    assert "+mine\r\n" in shown["refused_diff"] and "theirs" not in shown["refused_diff"]
    assert "(basis, version 1)" in store.cli("conflicts", "show", str(number)).out


@pytest.mark.parametrize(
    ("keep", "result"),
    [("stored", THEIRS), ("refused", MINE), ("merged", THEIRS.replace("line 17", "mine"))],
    ids=["stored", "refused", "merged"],
)
def test_each_choice_closes_it_with_exact_bytes(store, keep, result):
    number, _ = conflict(store)
    store.cli("conflicts", "resolve", str(number), "--keep", keep)
    assert (store.text("f"), store.kinds()) == (result, [("stale-write", "f", "resolved")])
    with pytest.raises(KbfsError, match="resolved already"):
        store.do(resolve, number, "refused")


def test_an_edit_since_the_conflict_is_never_lost_unseen(store):
    number, _ = conflict(store)
    store.put("f", THEIRS.replace("line 9", "later"))
    for expect in (None, 2):
        with pytest.raises(Refused, match="expect=3"):
            store.do(resolve, number, "refused", expect=expect)
    store.do(resolve, number, "merged")
    assert all(word in store.text("f") for word in ("theirs", "later", "mine"))


def test_a_clash_changes_nothing_and_offers_markers(store):
    number, _ = conflict(store, BASIS.replace("line 3", "mine"))
    before = store.rows()
    offered = store.cli("conflicts", "resolve", str(number), "--keep", "merged", code=3).stdout
    clash = "<<<<<<< stored\r\ntheirs\r\n=======\r\nmine\r\n>>>>>>> refused"
    assert (offered.decode(), store.rows()) == (BASIS.replace("line 3", clash), before)


def test_binary_content_is_not_merged(store):
    number, _ = conflict(store, "\0")
    with pytest.raises(Refused, match="binary"):
        store.do(resolve, number, "merged")


def test_partial_bytes_need_force(store):
    store.seed({"f": "old"})
    driver = Driver(store, "ann")
    driver.open("f", FLAGS["replace"]).write(b"half")
    driver.finish()
    number = str(store.conflicts()[0].id)
    assert "--force" in store.cli("conflicts", "resolve", number, "--keep=refused", code=3).err
    store.cli("conflicts", "resolve", number, "--keep=refused", "--force")
    assert store.text("f") == "half"


@pytest.mark.parametrize(
    ("meanwhile", "path"),
    [(lambda store: store.rm("f"), "f"), (lambda store: store.mv("f", "g"), "g")],
    ids=["deleted", "moved"],
)
def test_a_refused_write_finds_its_document(store, meanwhile, path):
    number, _ = conflict(store, meanwhile=meanwhile)
    store.do(resolve, number, "refused")
    assert (store.texts(), store.ls()[path].version) == ({"anchor": "", path: MINE}, 2)


def test_merging_after_a_retry_that_overwrote_brings_the_lost_lines_back(store):
    number, driver = conflict(store)
    driver.read("f")
    driver.write("f", MINE.encode())
    assert store.kinds() == [("stale-write", "f", "overwrote")]
    store.do(resolve, number, "merged")
    assert store.text("f") == THEIRS.replace("line 17", "mine")


def test_a_refused_delete_or_rename_can_be_carried_out(store):
    store.seed({"a": "1", "b": "2", "anchor": ""})
    driver = Driver(store, "ann")
    driver.unlink("a")
    driver.rename("b", "mine")
    store.put("a", "edited")
    store.mv("b", "theirs")
    driver.finish()
    versions = {c.kind: store.do(resolve, c.id, "refused").version for c in store.conflicts()}
    assert versions == {"stale-delete": None, "stale-rename": 1}
    assert (store.texts(), store.conflicts()) == ({"anchor": "", "mine": "2"}, [])


def test_one_decision_closes_every_repeat_of_a_refused_save(store):
    store.seed({"f": TEXT})
    mount = store.mount()
    store.put("f", TEXT.replace("line 3", "theirs"))
    for line in ("mine", "mine", "mine", "other"):
        mount.sh(f"cat > f <<'END'\n{TEXT}{line}\nEND", ok=False)
    store.cli("conflicts", "resolve", "2", "--keep=merged")
    assert [state for _, _, state in store.kinds()] == ["resolved"] * 3 + ["open"]


@pytest.mark.parametrize(
    "save",
    [
        """python3 -c 'open("f", "w").writelines(open("../../old"))'""",
        """printf '%s\\n' "$(cat ../../old)" > f""",
        """while read line; do /bin/echo "$line"; done < ../../old > f""",
    ],
    ids=["writelines", "printf", "a flush for each line"],
)
@pytest.mark.parametrize("theirs", [0, 400])
def test_a_fragment_is_flagged_and_its_merge_keeps_the_document_s_end(store, save, theirs):
    old = "".join(f"this is line {n:07}.\n" for n in range(500))
    store.seed({"f": old})
    (store.folder / "old").write_text(old)
    mount = store.mount()
    store.put("f", new := old.replace(f"{theirs:07}", "theirs"))
    mount.sh(save, ok=None)
    (found,) = store.conflicts()
    assert found.partial or store.refused(found) == old.encode()
    store.cli("conflicts", "resolve", str(found.id), "--keep=merged", "--force")
    assert store.text("f") == new


@pytest.mark.parametrize("keep", ["refused", "merged"])
def test_a_rename_that_was_dropped_with_a_refused_write_is_made_with_it(store, keep):
    store.seed({"a": "1\n2\n3\n"})
    mount = store.mount()
    mount.sh("mv a z")
    store.put("a", "1\n2\ntheirs\n")
    mount.sh("printf 'mine\\n2\\n3\\n' > t; mv t z || rm t")
    assert "Its rename to z was not made" in mount.status()["text"]
    mount.unmount()
    store.cli("conflicts", "resolve", str(store.conflicts()[0].id), "--keep", keep)
    assert store.texts() == {"z": "mine\n2\n" + ("3\n" if keep == "refused" else "theirs\n")}
