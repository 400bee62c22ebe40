"""The index gives the answers of a scan, keeps itself up, and keeps nothing that has gone."""

import random
import unicodedata
from importlib import resources

import pytest

import kbfs
from kbfs.model.nodes import CHUNK_SIZE
from kbfs.text.folding import folded
from tests.store.psql import Agent
from tests.support import EXAMPLES, call, wait_for

WORDS = [
    *("the", "and", "of", "is", "de", "que", "para", "uma", "run", "running", "Runs", "ação"),
    *(
        "acoes",
        "RouteCache",
        "route_cache",
        "cache",
        "数据库",
        "数据",
        "库x",
        "\u017fecret",
        "secret",
    ),
    *("Kelvin", "\u212aelvin", "a", "7", "мир", "МИР", "x" * 90 + "tail", "😀", "e\u0301"),
    *("AÇÃO", "ac\u0327a\u0303o", "Москва", "ÞÓR", "PIO-1384", "C++", "a\u037eb", "a;b"),
]
BETWEEN = [" ", " ", " ", "\n", ", ", "-", "", "\r\n", "\n# ", "—", "\\"]
CASED = ("Lu", "Ll", "Lt")
TABLES = ("queue", "segments", "entries", "postings", "words")


def some_text(rng, most=30):
    return "".join(rng.choice(WORDS) + rng.choice(BETWEEN) for _ in range(rng.randint(0, most)))


def some_bytes(rng):
    text = some_text(rng)
    padding = rng.choice([" ", "é"]) * (CHUNK_SIZE // 2 - rng.randrange(40))
    others = [text.encode("utf-16"), b"\0" + text.encode(), b"\xff " + text.encode()]
    others += [text.encode("utf-32"), text.encode("cp1252", "ignore")]
    others.append(f"{padding * 2}{text}".encode())
    return rng.choice(others) if rng.random() < 0.15 else text.encode()


def some_path(rng):
    return "/".join([*rng.choices("de", k=rng.randrange(3)), rng.choice(["f", "run.md", "ação"])])


def change(rng, api):
    """Makes the same random change to both bases."""
    path, other, data, kind = some_path(rng), some_path(rng), some_bytes(rng), rng.randrange(12)
    for base in ("kb", "plain"):
        try:
            if kind < 6:
                api.write(f"{base}/{path}", data, force=True)
            elif kind < 8:
                api.move(f"{base}/{path}", f"{base}/{other}", force=True)
            elif kind == 8:
                api.move(f"{base}/{path[0]}", f"{base}/{other.rpartition('/')[0] or 'e'}")
            elif kind == 9:
                api.remove(f"{base}/{path}")
            elif kind == 10:
                api.restore(f"{base}/{path}")
            else:
                api.purge(f"{base}/{path}")
        except Exception as error:
            assert type(error).__module__ == "kbfs.model.errors"


def upkeep(rng, store, api):
    step = rng.randrange(10)
    if step < 3:
        store.sql("select kbfs.take_in(1, $1)", rng.choice([0, 100]))
    elif step < 7:
        store.sql("select kbfs.index_some(1, $1, $2, false)", rng.choice([100, 10**6]), 10**6)
    elif step == 7:
        api.gc()


@pytest.mark.parametrize("seed", range(EXAMPLES // 30 or 3))
def test_it_answers_as_a_scan_does_through_any_changes(store, api, seed):
    rng, found = random.Random(seed), 0
    for base in ("kb", "plain"):
        api.create_base(base)
        api.configure_base(base, retention=0)
    api.build_index("kb")
    for _ in range(60):
        change(rng, api)
        upkeep(rng, store, api)
        stored = [api.read(f"kb/{each.path}").data for each in api.documents("kb")]
        text = rng.choice([b"run", *stored]).decode(errors="ignore").replace("\0", "").strip(" é")
        start = rng.randrange(len(text) + 1)
        pattern = text[start : start + rng.randint(1, 14)].partition("\n")[0] or "secret"
        folder = "/d" if rng.random() < 0.3 and "d" in [e.path for e in api.children("kb")] else ""
        flags, query = {"fixed": True, "ignore_case": rng.random() < 0.5}, some_text(rng, 3) + " a"
        query += rng.choice(["", f' "{rng.choice(WORDS[:20])}"'])
        answers = [
            (api.grep(base + folder, pattern, **flags), api.rank(base + folder, query, limit=99))
            for base in ("kb", "plain")
        ]
        assert answers[0][0] == answers[1][0], pattern
        assert {h[:4] for h in answers[0][1]} == {h[:4] for h in answers[1][1]}, query
        found += bool(answers[0][0]) + bool(answers[0][1])
    assert found > 30


@pytest.mark.parametrize("locale", ["locale 'C'", "locale 'C.UTF-8'", ""])
def test_case_does_not_depend_on_the_database_s_locale(cluster, locale):
    name = cluster.new_database(f"template0 {locale}".strip())
    words = ["Москва", "AÇÃO", "ÞÓR", "ҚАЗАҚСТАН", "ՀԱՅԱՍՏԱՆ", "ISTANBUL"]
    with kbfs.connect(cluster.url_of(name)) as api:
        api.create_base("kb")
        for number, word in enumerate(words):
            api.write(f"kb/{number}", f"in {word} now".encode())
        api.build_index("kb")
        for number, word in enumerate(words):
            found = [api.grep("kb", word), api.grep("kb", word.lower(), ignore_case=True)]
            found += [api.rank("kb", query) for query in (word, word.lower(), f'"{word.lower()}"')]
            assert [[each.path for each in one] for one in found] == [[str(number)]] * 5, word
    cluster.admin(f"drop database {name} with (force)")


def test_the_tests_database_has_a_case_of_its_own(store):
    assert store.sql("select lower('Ж')")[0][0] == "ж"


def test_the_store_folds_each_letter_as_the_client_does(store):
    # Later versions of Unicode have letters that the store's table, or Postgres, does not know.
    old = [chr(n) for n in range(0x20000) if unicodedata.ucd_3_2_0.category(chr(n)) in CASED]
    letters = [c for c in [*old, *"ẞႠᲐᎠꭰ"] if c.isalpha()]
    rows = store.sql(
        "select c, kbfs.lowered(kbfs.unaccented(c)) from unnest(string_to_array($1, null)) as c",
        "".join(letters),
    )
    assert {c: stored for c, stored in rows if stored != folded(c)} == {}


def test_the_upgrade_has_an_index_of_other_words_read_again(store, api):
    store.seed({"f": "ÞÓR walrus", "g": "reunia\u0303o"})
    store.seed({"h": "walrus"}, "plain")
    api.build_index("kb")
    # As kbfs 0.2 left it: with a capital in a term, and with no mark on a decomposed text.
    store.sql("update kbfs.index_postings set term = '1eÞor' where term = '1eþor'")
    store.sql("delete from kbfs.index_postings where term = '1e*'")
    assert (api.rank("kb", "þór"), api.grep("kb", "reunião")) == ([], [])
    migration = resources.files("kbfs.store") / "sql/migrations/0011_index_again.sql"
    call(store.database.pool.call, lambda connection: connection.execute(migration.read_text()))
    for waiting in (2, 0):
        assert api.unindexed("kb") == waiting
        assert [each.path for each in api.rank("kb", "þór") + api.grep("kb", "reunião")] == [*"fg"]
        assert call(store.database.check) == []
        store.sql("select kbfs.build_index(base_id) from kbfs.indexes")
    assert api.unindexed("plain") == 1


def rows(store):
    return sum(store.sql(f"select count(*) from kbfs.index_{table}")[0][0] for table in TABLES)


def words(store):
    query = (
        "select word from kbfs.index_words union select substr(term, 3) from kbfs.index_postings"
    )
    return {word for (word,) in store.sql(query)}


def test_grep_reads_only_what_the_index_points_to(store, api):
    store.seed({f"d{n % 5}/{n}": f"note {n}\n" for n in range(50)} | {"d1/x": "a rare.Walrus\n"})
    api.build_index("kb")
    # A scan would now find it everywhere, and fail on the hash.
    store.sql("update kbfs.blobs set data = data || 'a rare.Walrus'")
    store.sql("update kbfs.blobs set data = 'a rare.Walrus\n' where position('a rare' in data) = 1")
    for pattern in ("alru", "re.Wa", "a rare", "WALRUS|absent"):
        for place in ("kb", "kb/d1"):
            found = api.grep(place, pattern.replace(".", r"\."), ignore_case=True)
            assert [each.path for each in found] == ["d1/x"]
    api.delete_base("kb")
    assert rows(store) == 0


def test_writers_keep_it_up_with_no_daemon(store, api):
    store.seed({"first": "text"})
    assert store.json("index", "kb") == {"base": "kb", "indexed": 1}
    for number in range(100):
        api.write(f"kb/put{number}", b"word%d" % number)
    assert api.unindexed("kb") < 32
    mount = store.mount(env=Agent(store).env)
    mount.sh("for n in $(seq 100); do echo during$n > during$n; done")
    wait_for(lambda: api.unindexed("kb") < 32)
    mount.sh("rm put*")
    mount.unmount()
    assert api.unindexed("kb") == 0
    store.seed({f"imported/{n}": "text" for n in range(1100)})
    assert api.unindexed("kb") == 0
    assert store.sql("select count(*) from kbfs.index_segments")[0][0] < 6
    store.cli("index", "kb", "--drop")
    assert rows(store) == 0


def test_a_build_that_a_drop_overtakes_says_so(store, api):
    def drop_at_the_start(done, total):
        store.cli("index", "kb", "--drop")

    store.seed({"f": "walrus"})
    with pytest.raises(kbfs.Changed, match="dropped while it was being built"):
        api.build_index("kb", progress=drop_at_the_start)
    assert (api.build_index("kb"), api.unindexed("kb")) == (1, 0)


def test_searching_writes_nothing(store, api):
    store.seed({"f": "walrus"})
    api.build_index("kb")
    store.sql("delete from kbfs.indexes")
    store.seed({f"n{n}": "walrus" for n in range(50)})
    store.sql("select kbfs.start_index(1)")
    mount = store.mount()
    mount.sh("kbfs search walrus; kbfs grep walrus")
    mount.unmount()
    assert (len(api.rank("kb", "walrus")), api.unindexed("kb"), words(store)) == (10, 51, set())


def test_purge_and_gc_leave_no_word_of_what_they_erase(store, api):
    store.seed({"keys": "hunter2 shared", "other": "shared old", "third": "stay", "4": "four"})
    api.build_index("kb")
    store.put("keys", "swordfish")
    store.put("other", "shared new")
    api.build_index("kb")
    api.purge("kb/keys")
    assert not words(store) & {"hunter2", "swordfish", "keys", "key"}
    assert [hit.path for hit in api.rank("kb", "shared")] == ["other"]
    store.put("other", "newest")
    api.configure_base("kb", retention=0)
    api.gc()
    assert words(store) == {"other", "newest", "third", "stay", "4", "four"}


@pytest.mark.parametrize(
    "damage",
    [
        "delete from kbfs.index_postings where term = '1ewalrus'",
        "update kbfs.index_postings set hits = array[hits[1] + 1] where term = '1ewalrus'",
        "update kbfs.index_words set terms = '{}' where word = 'walrus'",
        "update kbfs.index_postings set spellings = 'Walrus' where term = '1ewalrus'",
        "insert into kbfs.index_words values (1, false, 'Walrus', '{1ewalrus}')",
        "update kbfs.index_entries set retired = 1",
        "update kbfs.index_segments set length = 1",
    ],
)
def test_check_finds_damage_and_its_remedy_works(store, api, damage):
    store.seed({"f": "a walrus"})
    api.build_index("kb")
    store.sql(damage)
    assert "`kbfs index --drop`" in call(store.database.check)[0].problem
    api.drop_index("kb")
    api.build_index("kb")


def test_an_agent_can_neither_change_it_nor_learn_of_another_base_by_it(store, api):
    store.seed({"f": "walrus", "g": "seal"})
    store.seed({"rule": "read me"}, "rules", read_only=True)
    api.build_index("kb")
    agent = Agent(store)
    before = store.json("search", "walrus", "kb", env=agent.env)
    store.seed({f"n{n}": "walrus tusk" for n in range(30)}, "secret", agents=["bob"])
    api.build_index("secret")
    assert store.json("search", "walrus tusk", "kb", env=agent.env) == before
    for flags in ((), ("--drop",)):
        assert "owner" in store.cli("index", "kb", *flags, env=agent.env, code=1).err
    keep = f"select kbfs_api.keep_index('{agent.run}', {{}}, false)"
    assert "may not write" in agent.sql(keep.format(agent.bases["rules"]), ok=False)
    # The words do not depend on any setting of the caller's, as the final check shows.
    store.sql("delete from kbfs.indexes where base_id = 1")
    store.seed({f"n{n}": "# a\\b RouteCache 数据库 imagens.x".encode("utf-16") for n in range(40)})
    store.sql("select kbfs.start_index(1)")
    odd = "set standard_conforming_strings = off; set bytea_output = 'escape'"
    agent.sql(f"{odd}; {keep.format(agent.bases['kb'])}")
    assert api.unindexed("kb") == 0
