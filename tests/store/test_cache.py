import contextlib
import random
import sqlite3

from kbfs.model.nodes import Content
from kbfs.store.cache import Cache


def chunks(count, size=4096, seed=0):
    rng = random.Random(seed)
    return {Content.of(data).hash: data for data in (rng.randbytes(size) for _ in range(count))}


def through(folder, *, put=None, get=(), limit=2**30):
    with contextlib.closing(Cache(folder / "chunks.sqlite", limit)) as cache:
        for name, data in (put or {}).items():
            cache.put({name: data})
        return cache.get(get)


def test_it_keeps_the_newest_within_its_limit(tmp_path):
    many, limit = chunks(4000), 4 * 2**20
    through(tmp_path, put=many, limit=limit)
    kept = through(tmp_path, get=many, limit=limit)
    assert len(kept) > 400 and kept == dict(list(many.items())[-len(kept) :])
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2.2 * limit


def test_it_is_private(tmp_path):
    through(tmp_path / "cache", put=chunks(1))
    assert {p.stat().st_mode & 0o077 for p in (tmp_path / "cache", *tmp_path.glob("*/*"))} == {0}


def test_wrong_bytes_are_a_miss_and_are_replaced(tmp_path):
    some = chunks(3)
    through(tmp_path, put=some)
    with contextlib.closing(sqlite3.connect(tmp_path / "chunks.sqlite")) as file, file:
        file.execute("update chunks set data = iif(rowid = 1, 'other', null) where rowid < 3")
    assert list(through(tmp_path, get=some)) == list(some)[2:]
    through(tmp_path, put=some)
    assert through(tmp_path, get=some) == some


def test_a_lock_that_is_never_given_back_is_a_miss(tmp_path):
    some = chunks(3)
    through(tmp_path, put=some)
    with contextlib.closing(sqlite3.connect(tmp_path / "chunks.sqlite")) as paused:
        paused.execute("begin exclusive")
        assert through(tmp_path, put=chunks(1, seed=1), get=some) == {}
    assert through(tmp_path, get=some) == some


def test_the_file_of_an_earlier_release_is_replaced(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "chunks.sqlite")) as file:
        file.execute("create table chunks (hash text primary key, data blob)")
    some = chunks(3)
    assert through(tmp_path, get=some) == {}
    through(tmp_path, put=some)
    assert through(tmp_path, get=some) == some
