"""What a run fetches and asks, in counts; and the caches that keep those low."""

import errno
import itertools
import os
import random
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from kbfs.admin import bases
from kbfs.frontends.daemon import client
from kbfs.run import prefetch
from kbfs.store.contents import Contents
from kbfs.store.reader import Reader
from tests.model.driver import Driver
from tests.support import errno_of, tree, wait_for

FILES = {f"{n % 6}/{n % 4}/{n:03}": f"text {n}\n" for n in range(240)}


@pytest.fixture
def unhurried(monkeypatch):
    """A scan in this process does not end because the machine is busy."""
    monkeypatch.setattr(prefetch, "_PAUSE", 3600)


def fetched(mount):
    return client.status(mount.root, only_new=False)["fetched"]


def read_all(mount):
    assert sorted(mount.sh("grep -r ''").splitlines(True)) == sorted(
        f"{path}:{text}" for path, text in FILES.items()
    )


def test_the_queries_to_start_list_read_and_end_do_not_grow_with_the_base(store):
    def queries(base):
        counts = [store.database.pool.calls]
        driver = Driver(store, base, base)
        counts.append(store.database.pool.calls)
        for step in (lambda: driver.names("0/0"), lambda: driver.read("0/0/000"), driver.finish):
            step()
            counts.append(store.database.pool.calls)
        return [after - before for before, after in itertools.pairwise(counts)]

    store.seed({"0/0/000": "text"}, "small", agents=["small"])
    store.seed({f"{n % 3}/0/{n:03}": "text" for n in range(1500)}, "large", agents=["large"])
    assert queries("small") == queries("large") == [1, 3, 1, 1]


def test_a_scan_fetches_by_the_folder_and_a_few_reads_fetch_only_themselves(store, unhurried):
    store.seed({f"d/{n:03}": str(n) for n in range(300)})
    driver = Driver(store, "ann")
    names = driver.names("d")
    assert [driver.read(f"d/{name}") for name in names[:2]] == [b"0", b"1"]
    assert driver.base.workspace.contents.fetched == 2
    before = store.database.pool.calls
    assert [int(driver.read(f"d/{name}")) for name in names] == list(range(300))
    assert store.database.pool.calls - before < 10


def test_a_slow_fetch_does_not_end_a_scan(store, monkeypatch):
    store.seed({f"d/{n:03}": str(n) for n in range(300)})
    clock, real = SimpleNamespace(now=100), Contents.fetch

    async def slow(self, contents):
        clock.now += 5 * (len(contents) > 1)
        return await real(self, contents)

    monkeypatch.setattr(prefetch, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Contents, "fetch", slow)
    driver = Driver(store, "ann")
    names, before = driver.names("d"), store.database.pool.calls
    assert [int(driver.read(f"d/{name}")) for name in names] == list(range(300))
    assert store.database.pool.calls - before < 10


def test_a_scan_is_followed_into_folders_that_it_has_not_reached(store):
    store.seed({f"{n // 20}/{n:03}": str(n) for n in range(200)})
    mount = store.mount()
    mount.sh("ls; cat [0-4]/*")
    wait_for(lambda: fetched(mount) == 200)


@pytest.mark.parametrize("order", ["forward", "backward", "shuffled"])
def test_a_scan_fetches_in_batches_in_whatever_order_it_walks(store, order, unhurried):
    store.seed({f"{n % 5}/{n % 3}/{n:04}": str(n) for n in range(1500)})
    driver, rng = Driver(store, "ann"), random.Random(0)

    def walk(path, depth):
        names = driver.names(path)[:: -1 if order == "backward" else 1]
        for name in rng.sample(names, len(names)) if order == "shuffled" else names:
            below = f"{path}/{name}".lstrip("/")
            yield from walk(below, depth - 1) if depth else [int(driver.read(below))]

    before = store.database.pool.calls
    assert sorted(walk("", 2)) == list(range(1500))
    assert store.database.pool.calls - before < 3 * 21  # there are 21 folders


def test_writes_that_commit_a_long_journal_each_survey_only_their_part(store, monkeypatch):
    store.seed({f"{folder}/{n}": folder for folder in ("old", "new") for n in range(60)})
    driver, survey, sizes = Driver(store, "ann"), Reader.survey, []
    for n in range(60):
        driver.rename(f"new/{n}", f"old/{n}")

    async def counted(self, nodes=(), places=(), also=None):
        sizes.append(len(nodes))
        return await survey(self, nodes, places, also)

    monkeypatch.setattr(Reader, "survey", counted)
    for n in range(60):
        opened = driver.open(f"old/{n}", os.O_WRONLY | os.O_APPEND)
        opened.write(b"!")
        opened.close()
    assert max(sizes) < 10
    assert store.texts() == {f"old/{n}": "new!" for n in range(60)}


@pytest.mark.new_database  # Postgres may count the rows of an earlier test late
def test_an_import_into_small_tables_does_not_read_the_base_for_each_step(store):
    for number in range(300):
        store.do(bases.create_base, f"empty{number}")
    store.sql("analyze")
    store.seed({f"{n // 100}/{n}": "" for n in range(3000)})
    counts = "select n_tup_ins, idx_tup_fetch from pg_stat_user_tables where relname = 'nodes'"
    wait_for(lambda: store.sql(counts)[0][0] > 3000)
    assert store.sql(counts)[0][1] < 20 * 3000


def test_the_next_run_fetches_only_what_has_changed(store):
    store.seed(FILES)
    store.keep_a_cache()
    counts = []
    for edit in (None, None, "0/0/000"):
        if edit:
            store.put(edit, "new\n")
        mount = store.mount()
        mount.sh("grep -r text")
        counts.append(fetched(mount))
        mount.unmount()
    assert counts == [len(FILES), 0, 1]


def test_no_text_stays_on_disk_unless_a_cache_is_named(store):
    store.seed({"f": "what was read\n"})
    mount = store.mount()
    mount.sh("cat f; echo what was written > g")
    mount.unmount()
    assert not any(b"what was" in (data or b"") for data in tree(store.folder).values())
    wrong = store.cli("mount", "ann", mount.root, env={"KBFS_CACHE_SIZE": "big"}, code=1)
    assert "KBFS_CACHE_SIZE" in wrong.err


def _overwrite(folder, change):
    for file in folder.iterdir():
        file.write_bytes(change(file.read_bytes()))


def _mount_over(folder, options):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", options, "none", folder], check=False
    ).returncode:
        folder.chmod(0)  # the nearest that an ordinary user can do


FAULTS = {
    "deleted": shutil.rmtree,
    "cut short": lambda folder: _overwrite(folder, lambda data: data[:9000]),
    "not a database": lambda folder: _overwrite(folder, lambda data: b"junk" * 9000),
    "other text": lambda folder: _overwrite(folder, lambda data: data.replace(b"text", b"evil")),
    "full": lambda folder: _mount_over(folder, "size=4k"),
    "read-only": lambda folder: _mount_over(folder, "ro"),
}


@pytest.mark.long
def test_a_cache_in_trouble_gives_way_to_the_store(store):
    store.seed(FILES)
    folder = store.keep_a_cache()
    for fault in FAULTS.values():
        healthy = store.mount()
        read_all(healthy)
        healthy.unmount()
        mount = store.mount()
        mount.sh("cat 0/0/000")
        try:
            fault(folder)
            for each in (mount, *([store.mount()] if os.path.ismount(folder) else [])):
                read_all(each)
                assert each.unmount().exit_code == 0
        finally:
            if os.path.ismount(folder):
                subprocess.run(["umount", "--lazy", folder], check=True)
            elif folder.exists():
                folder.chmod(0o700)


class TestWithOnlyReadOnlyLinks:
    """These rest on pyfuse3's internals: see frontends/fuse/loop.py."""

    @pytest.fixture
    def mount(self, store):
        store.seed(FILES | {"large": os.urandom(700_000)}, read_only=True)
        return store.mount()

    def test_the_kernel_sends_an_open_and_a_release_but_no_flush(self, mount):
        def replies():
            return int(Path(f"/proc/{mount.pid}/io").read_text().split("syscw: ")[1].split()[0])

        mount.sh("cat 0/0/000")
        before = replies()
        for _ in range(3000):
            os.close(os.open(mount.kb / "0/0/000", os.O_RDONLY))
        assert replies() - before < 2 * 3000 + 1000

    def test_readers_side_by_side_each_get_their_own_bytes(self, store, mount):
        mount.sh("find [0-9] -type f | xargs -P 8 -n 5 grep -H text > ../../found")
        found = sorted((store.folder / "found").read_text().splitlines(True))
        assert found == sorted(f"{path}:{text}" for path, text in FILES.items())
        assert (mount.kb / "large").read_bytes() == store.bytes("large")
        assert "Nothing was refused" in mount.sh("cat ../.kbfs/status")

    def test_it_is_live_and_an_open_file_keeps_its_version(self, store, mount):
        old = store.bytes("large")
        with (mount.kb / "large").open("rb") as file:
            store.put("large", "new")
            wait_for(lambda: (mount.kb / "large").stat().st_size == 3)
            assert ((mount.kb / "large").read_bytes(), file.read()) == (b"new", old)
        assert errno_of(open, mount.kb / "large", "w") == errno.EROFS
        store.cli("unlink", "ann", "kb")
        wait_for(lambda: not os.access(mount.kb / "large", os.R_OK))
