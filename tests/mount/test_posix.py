"""Names, limits, modes, symlinks and the other things that a local folder does."""

import ctypes
import errno
import fcntl
import json
import mmap
import os
import random
import re
import shutil
import subprocess
import sys

import pytest

from kbfs.frontends.posix.files import MAX_WRITING
from tests.support import TEXT, errno_of, tree, wait_for

ODD_NAMES = [
    "a b",
    "new\nline",
    'it\'s "q"',
    "100%",
    "_",
    "back\\slash",
    "-rf",
    "📚",
    "é",
    "e\u0301",
    "A",
    "a",
    "é" * 127,
]


@pytest.fixture
def mount(store):
    store.seed({"f": TEXT})
    return store.mount()


def test_odd_names_and_bytes_make_the_round_trip(store, mount, tmp_path):
    files = {name: name.encode() + b"\0\xff\r\n" for name in ODD_NAMES}
    for name, data in files.items():
        (mount.kb / name).write_bytes(data)
    files["f"] = TEXT.encode()
    assert {each["path"] for each in store.json("ls", "kb")} == set(files)
    assert store.cli("cat", "kb/new\nline").stdout == files["new\nline"]
    store.cli("export", "kb", tmp_path / "out")
    assert tree(tmp_path / "out") == tree(store.mount("bob").kb) == files


def test_bad_names_are_refused_and_the_mount_lives(mount):
    folder = os.fsencode(mount.kb)
    assert errno_of(open, folder + b"/caf\xe9", "w") == errno.EILSEQ
    assert errno_of(os.rename, folder + b"/f", folder + b"/\xff") == errno.EILSEQ
    assert errno_of(os.mkdir, mount.kb / ("é" * 128)) == errno.ENAMETOOLONG
    assert os.listdir(mount.kb) == ["f"]


def test_a_path_may_be_longer_than_an_index_entry(store, mount):
    path = "/".join(random.Random(n).randbytes(100).hex() for n in range(18))
    mount.sh(f"mkdir -p {path}; echo deep > {path}/f")
    assert store.text(f"{path}/f") == "deep\n"


def test_folders_nest_only_so_deep(mount):
    mount.sh(f"mkdir -p {'d/' * 256}")
    assert errno_of(os.mkdir, mount.kb / ("d/" * 257)) == errno.ENAMETOOLONG


def test_the_size_limit_leaves_the_stored_text_whole(store, tmp_path):
    store.seed({"f": TEXT})
    store.cli("base", "set", "kb", "--max-size", "1M")
    mount = store.mount()
    (tmp_path / "big").write_bytes(b"x" * (2**20 + 1))
    for script in (f"cp {tmp_path}/big f", f"cat {tmp_path}/big >> f", "truncate -s 2M f"):
        assert "too large" in mount.sh(script, ok=False)
        assert mount.sh("cat f") == TEXT
    mount.sh(f"head -c 1M {tmp_path}/big > fits")
    mount.unmount()
    assert (store.text("f"), store.ls()["f"].version, store.ls()["fits"].size) == (TEXT, 1, 2**20)


def test_only_so_many_files_are_written_at_once(mount):
    script = f"""
import errno, os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2 * {MAX_WRITING},) * 2)
opened = [os.open(f".{{n}}.swp", os.O_WRONLY | os.O_CREAT) for n in range({MAX_WRITING})]
try:
    open("f", "w")
except OSError as error:
    print(errno.errorcode[error.errno])"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=mount.kb) == b"ENFILE\n"
    assert mount.sh("cat f") == TEXT


def test_a_large_document_is_edited_in_place_and_in_the_store(store, mount):
    data = bytearray(random.Random(1).randbytes(9_000_000))
    (mount.kb / "big").write_bytes(data)
    with (store.mount("bob").kb / "big").open("r+b") as opened:
        opened.seek(5_000_000)
        opened.write(b"changed")
        opened.seek(9_500_000)
        opened.write(b"after a hole")
    data[5_000_000:5_000_007] = b"changed"
    assert store.bytes("big") == data + bytes(500_000) + b"after a hole"
    assert store.sql("select sum(length(data)) < 10500000 from kbfs.blobs") == [(True,)]


def test_truncating_and_growing_fills_with_zeros(store, mount):
    mount.sh("truncate -s 4 f; truncate -s 8 f")
    assert store.bytes("f") == (mount.kb / "f").read_bytes() == b"line\0\0\0\0"


def test_copies_keep_modes_and_times(store, mount, tmp_path):
    source = tmp_path / "source"
    source.write_text("x")
    source.chmod(0o640)
    os.utime(source, ns=(5, 1_234_567_890_123_456_789))
    shutil.copy2(source, mount.kb / "python")
    mount.sh(f"cp -p {source} cp; mkdir -m 700 private")
    mount.unmount()
    later = store.mount().kb
    for name in ("python", "cp"):
        info = (later / name).stat()
        assert (info.st_mode & 0o7777, info.st_mtime_ns) == (0o640, 1_234_567_890_123_456_789)
    assert (later / "private").stat().st_mode & 0o777 == 0o700
    assert shutil.disk_usage(later).free > 0


def test_symlinks_are_stored_while_they_stay_inside(store, mount):
    mount.sh("ln -s f CLAUDE.md; mkdir d; ln -s ../f d/up; ln -s d/up l; ln -sfn f l")
    for target in ("/etc/passwd", "../f", "d/../../f", "CLAUDE.md/.."):
        assert errno_of(os.symlink, target, mount.kb / "bad") == errno.EPERM
    other = store.mount("bob")
    assert other.sh("cat CLAUDE.md d/up; readlink l") == TEXT * 2 + "f\n"
    assert store.text("CLAUDE.md") == "f"
    other.sh("mv d/up up")
    assert errno_of(os.readlink, other.kb / "up") == errno.EPERM


def test_hard_links_devices_and_fifos_are_refused(mount):
    assert errno_of(os.link, mount.kb / "f", mount.kb / "g") == errno.EPERM
    assert errno_of(os.mkfifo, mount.kb / "g") == errno.EPERM
    assert errno_of(os.mknod, mount.kb / "g", 0o20600, os.makedev(1, 3)) == errno.EPERM
    os.mknod(mount.kb / "plain")
    assert sorted(os.listdir(mount.kb)) == ["f", "plain"]


def test_a_shared_mapping_is_stored_after_its_file_is_closed(store, mount):
    with (mount.kb / "f").open("r+b") as opened:
        mapping = mmap.mmap(opened.fileno(), 0)
    mapping[0:1] = b"L"
    mapping.close()
    wait_for(lambda: store.text("f") == "L" + TEXT[1:])


def test_an_unlinked_file_can_still_be_written_and_stays_gone(store, mount):
    mount.sh("echo 1 > stays; exec 3> f 4> new; rm f new; echo x >&3; echo x >&4; ! test -e f")
    assert mount.unmount().refused == 0
    assert list(store.ls()) == ["stays"]


def test_deleting_while_listing_takes_one_pass(store):
    store.seed({f"d/{n}": "" for n in range(3000)} | {"stays": ""})
    mount = store.mount()
    with os.scandir(mount.kb / "d") as entries:
        for entry in entries:
            os.unlink(entry.path)
    os.rmdir(mount.kb / "d")
    assert mount.unmount().deleted == 3000


def test_rename_flags(mount):
    libc = ctypes.CDLL(None, use_errno=True)

    def rename(old, new, flags):
        failed = libc.renameat2(-100, bytes(mount.kb / old), -100, bytes(mount.kb / new), flags)
        return failed and ctypes.get_errno()

    (mount.kb / "g").write_text("g")
    assert rename("g", "f", 1) == errno.EEXIST
    assert rename("g", "f", 2) == errno.EINVAL
    assert rename("g", "h", 1) == 0
    assert tree(mount.kb) == {"f": TEXT.encode(), "h": b"g"}


def test_locks_hold_within_one_mount(mount):
    with (mount.kb / "f").open() as opened:
        fcntl.flock(opened, fcntl.LOCK_EX)
        mount.sh("flock -n f true", ok=False)
    mount.sh("flock -n f true")


def test_fio_reads_back_its_random_writes(store, mount):
    job = "fio --name=j --filename=data --size=8m --bs=4k --rw=randwrite"
    job += " --verify=crc32c --verify_state_save=0"
    mount.sh(f"{job} --fsync=512")
    store.mount("bob").sh(f"{job} --verify_only")


# What the semantics refuse, as docs/semantics.md lists it.
CPYTHON_DIFFERENCES = re.compile(r"\[Errno (1|84)\]")


@pytest.mark.parametrize("module", ["test_shutil", "test_tempfile", "test_fileio"])
def test_cpython_s_own_tests_fail_only_on_what_is_refused(mount, module):
    script = f"""
import json, test.{module} as tests, unittest
result = unittest.TestResult()
unittest.defaultTestLoader.loadTestsFromModule(tests).run(result)
failed = {{str(case): text.splitlines()[-1] for case, text in result.errors + result.failures}}
print(json.dumps([result.testsRun, failed]))"""
    mount.sh("mkdir tmp")
    environment = os.environ | {"TMPDIR": str(mount.kb / "tmp")}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=mount.kb, env=environment)
    ran, failed = json.loads(printed.splitlines()[-1])
    assert ran > 80
    assert {case: why for case, why in failed.items() if not CPYTHON_DIFFERENCES.search(why)} == {}
