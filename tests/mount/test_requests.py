"""How many requests reach Postgres, counted on the wire; and that saving them loses nothing."""

import contextlib
import errno
import os

import pytest

from kbfs.frontends.posix import files
from kbfs.model.errors import Refused
from kbfs.model.nodes import Place
from kbfs.run import burst
from kbfs.store.reader import Reader
from tests.model.driver import Driver
from tests.support import errno_of, wait_for
from tools.bench.relay import Relay

FILES = {f"{n // 10}/{n:03}.md": f"text {n}\n" for n in range(100)}
# Polls and the age of an answer go by the clock, so a busy machine would add to the counts.
NO_CLOCK = """
import kbfs.run.burst as burst, kbfs.run.following as following, kbfs.frontends.posix.late as late
burst.ANSWER_LIFE = burst._LONGEST_GAP = following._GETTING_OLD = following._TOO_OLD = 60
late._DELAY = 60
import kbfs.frontends.posix.base as base, kbfs.frontends.posix.files as files
base._BETWEEN_TRIES = files.ANSWER_LIFE = 60
"""


@pytest.fixture
def relay(cluster, store):
    with contextlib.closing(Relay(cluster.server.sockets, store.url, 0)) as relay:
        yield relay
        store.close()


def mount_through(store, relay, *flags, **env):
    return store.mount("ann", *flags, env={"KBFS_DATABASE_URL": relay.url} | env)


def requests(relay, work, *args):
    before = relay.requests
    work(*args)
    return relay.requests - before


@pytest.mark.parametrize(("command", "most"), [("cp -r", 1.15), ("rsync -a", 2.4)])
def test_copying_in_takes_few_requests_for_each_file(store, relay, command, most):
    store.seed(FILES)
    source = store.folder / "seed-kb"
    (source / "3/030.md").chmod(0o751)
    mount = mount_through(store, relay, **store.with_patch(NO_CLOCK))
    assert requests(relay, mount.sh, f"{command} '{source}/' new") <= most * len(FILES)
    assert store.texts() == FILES | {f"new/{path}": text for path, text in FILES.items()}
    assert mount.unmount().exit_code == 0
    exported = store.export() / "new"
    assert (exported / "3/030.md").stat().st_mode == (source / "3/030.md").stat().st_mode
    if "rsync" in command:
        times = [(top / "3/030.md").stat().st_mtime_ns for top in (exported, source)]
        assert times[0] == times[1]


def test_a_cat_from_a_warm_cache_takes_less_than_one_request(store, relay):
    store.seed(FILES)
    store.keep_a_cache()
    store.turn("grep -r text")
    mount = mount_through(store, relay, **store.with_patch(NO_CLOCK))
    assert requests(relay, mount.sh, f"cat {' '.join(FILES)}") <= 0.3 * len(FILES)


def test_a_large_folder_is_not_listed_for_a_few_names(store):
    store.seed({f"{n:04}": "" for n in range(1000)})
    driver = Driver(store, "ann")
    known = driver.base.workspace.stored_at
    for n in range(16):
        assert driver.find(f"{n:04}") and not known(Place(driver.base.root.node.id, "0999"))
    assert not driver.find("absent") and known(Place(driver.base.root.node.id, "0999"))


@pytest.mark.parametrize("flags", [(), ("--copy",)])
def test_mount_and_unmount_take_at_most_five_each(store, relay, flags):
    store.seed(FILES)
    store.seed({"rule": "text"}, "rules", read_only=True)
    at = store.mount_point()
    store.mount("ann", *flags, at=at).unmount()
    env = {"KBFS_DATABASE_URL": relay.url} | store.with_patch(NO_CLOCK)
    mount = store.mount("ann", *flags, at=at, env=env)
    assert relay.requests <= 5
    mount.sh("mv 0 moved; rm 1/010.md")
    mount.catch_up()
    wait_for(lambda: store.journal_size() == 2)
    assert requests(relay, mount.unmount) <= 5
    assert "moved/000.md" in store.ls() and "1/010.md" not in store.ls()


def test_an_idle_run_only_renews_its_lease_and_is_current_for_whoever_looks(store, relay, mode):
    def renewed():
        return store.sql("select renewed_at from kbfs.runs where id = $1", mount.run)

    for base in ("kb", "second", "third"):
        store.seed({"f": "old"}, base)
    mount = mount_through(store, relay, KBFS_LEASE="6")
    mount.sh("cat f ../second/f ../third/f")
    for base in ("kb", "second", "third"):
        store.put("f", "new", base)
    store.cli("unlink", "ann", "third")
    for _ in range(2):
        before, last = relay.requests, renewed()
        wait_for(lambda last=last: renewed() != last)
    assert relay.requests - before == 1
    if mode == "mount":
        assert mount.sh("cat f ../second/f; ls ..") == "newnewkb\nsecond\n"
        assert errno_of(os.stat, mount.root / "third/f") == errno.EACCES


class TestOutsideABurst:
    @pytest.fixture
    def driver(self, store, monkeypatch):
        monkeypatch.setattr(burst, "ANSWER_LIFE", -1)
        monkeypatch.setattr(files, "ANSWER_LIFE", -1)
        store.seed({"gone": "old\n", "kept": "old\n"})
        driver = Driver(store, "ann")
        driver.names("")
        driver.write("first", b"text")
        return driver

    def test_a_new_name_needs_no_survey_while_nobody_else_writes(self, store, driver, monkeypatch):
        with monkeypatch.context() as patch:
            patch.delattr(Reader, "survey")
            driver.write("second", b"text")
        assert store.text("second") == "text"

    @pytest.mark.parametrize("has_polled", [False, True])
    def test_a_name_that_others_have_freed_is_refused(self, store, driver, has_polled):
        store.rm("gone")
        if has_polled:
            driver.follow()
            driver.write("second", b"text")
        with pytest.raises(Refused):
            driver.write("gone", b"mine\n")
        assert store.kinds() == [("deleted", "gone", "open")]

    def test_a_name_that_others_take_after_the_open_fails_the_write(self, store, driver):
        opened = driver.open("taken", os.O_WRONLY | os.O_CREAT)
        store.put("taken", "theirs\n")
        with pytest.raises(Refused):
            opened.write(b"mine\n")
        with pytest.raises(Refused):
            opened.close()
        assert store.text("taken") == "theirs\n"


class TestInABurst:
    @pytest.fixture
    def driver(self, store, monkeypatch):
        for name in ("ANSWER_LIFE", "_LONGEST_GAP"):
            monkeypatch.setattr(burst, name, 60)
        store.seed({"a": "old\n", "gone": "old\n", "calm/a": "old\n"})
        return Driver(store, "ann")

    def write_many(self, driver, folder=""):
        for n in range(6):
            driver.write(f"{folder}new {n}", b"text")

    def test_a_write_over_an_outside_change_is_still_refused(self, store, driver):
        self.write_many(driver)
        for path in ("a", "taken"):
            store.put(path, "theirs\n")
            with pytest.raises(Refused):
                driver.write(path, b"mine\n")
            assert store.text(path) == "theirs\n"

    def test_a_name_that_others_have_freed_is_still_known(self, store, driver):
        store.rm("gone")
        driver.follow()
        self.write_many(driver)
        with pytest.raises(Refused):
            driver.write("gone", b"mine\n")
        assert store.kinds() == [("deleted", "gone", "open")]

    def test_a_folder_that_others_have_left_alone_needs_no_questions(self, store, driver):
        store.rm("gone")
        driver.follow()
        self.write_many(driver, "calm/")
        before = store.database.pool.calls
        driver.write("calm/last", b"text")
        assert store.database.pool.calls - before == 1

    def test_a_folder_that_others_have_just_made_is_shared(self, store, driver):
        self.write_many(driver)
        driver.mkdir("both")
        store.put("both/theirs", "1")
        driver.write("both/mine", b"2")
        driver.follow()
        assert driver.names("both") == ["mine", "theirs"]
        assert (driver.finish().exit_code, store.text("both/mine")) == (0, "2")


@pytest.mark.parametrize("then", ["wait", "sync", "unmount", "rename", "write"])
def test_the_mode_and_time_of_a_new_document_reach_the_store(store, then):
    def stored():
        return store.sql("select mode, mtime from kbfs.nodes where live and kind = 'document'")

    store.seed({})
    mount = store.mount(env=None if then == "wait" else store.with_patch(NO_CLOCK))
    shown = mount.sh("echo x > f; touch -d @5 f; chmod 700 f; stat -c '%a %Y' f")
    assert shown == "700 5\n"
    if then == "unmount":
        mount.unmount()
    elif then == "wait":
        wait_for(lambda: stored() == [(0o700, 5 * 10**9)])
    else:
        mount.sh({"sync": "sync f", "rename": "mv f g", "write": "echo y >> f"}[then])
    ((mode, mtime),) = stored()
    assert (mode, mtime == 5 * 10**9) == (0o700, then != "write")
