"""What `kbfs search` finds, with an index and without one."""

import math

import pytest

import kbfs
from kbfs.model.nodes import CHUNK_SIZE
from kbfs.search.passages import Sought, best_passage

ENGLISH = "This is one of the notes, and it is for the team.\n"
PORTUGUESE = "Esta é uma nota que serve para a equipe de um projeto com prazo.\n"
DOCUMENTS = {
    "english.md": ENGLISH + "We were running the migrations.\nA car was dying.\n",
    "portugues.md": PORTUGUESE + "As AÇÕES e as imagens ficaram disponíveis.\n",
    "decomposed.md": "cafe\u0301 da manha\u0303",
    "中文.md": "知识库存放在数据库里。用Postgres保存。",
    "日本語.txt": "東京タワーに行きました。",
    "korean.md": "데이터베이스에 저장합니다",
    "russian.md": "Привет, МИР",
    "code.py": "cache = RouteCache(); parseHTTPResponse(max_retry_count); oauth2Client.sha256sum()",
    "Release plan.md": "nothing to see",
    "wide.txt": "A wombat, naïvely.\r\n".encode("utf-16"),
    "big endian.txt": "\ufeffAn okapi 😀 grazes.".encode("utf-16-be"),
    "western.txt": "Une crêpe sucrée".encode("cp1252"),
    "western too.txt": "L\u2019Œuvre de Škoda".encode("cp1252"),
    "stray byte.txt": "Uma reunião ".encode() + b"\xff",
    "wider.txt": "A quokka 😀 hops.".encode("utf-32"),
    "wider and big.txt": "\ufeffA numbat digs.".encode("utf-32-be"),
    "giraffe.png": b"\x89PNG\0\0zebra",
    "quotes.md": "“curly”—dashed… it\u2019s",
    "empty kettle": "",
}
FINDS = {
    "run migration": ["english.md"],
    "die": ["english.md"],
    "acao": ["portugues.md"],
    "ação": ["portugues.md"],
    "imagem disponível": ["portugues.md"],
    "cara": [],  # its Portuguese stem is "car", which only an English document has
    "CAFÉ": ["decomposed.md"],
    "数据库": ["中文.md"],
    "库": ["中文.md"],
    "数学": [],
    "postgres": ["中文.md"],
    "タワー": ["日本語.txt"],
    "저장": ["korean.md"],
    "мир": ["russian.md"],
    "route": ["code.py"],
    "routecache": ["code.py"],
    "oauth": ["code.py"],
    "sha": ["code.py"],
    "http responses": ["code.py"],
    "retryCount": ["code.py"],
    "release": ["Release plan.md"],
    "md": [],
    "naively wombats": ["wide.txt"],
    "okapi": ["big endian.txt"],
    "crepe": ["western.txt"],
    "oeuvre": ["western too.txt"],
    "skoda": ["western too.txt"],
    "reunião": ["stray byte.txt"],
    "quokka": ["wider.txt"],
    "numbat": ["wider and big.txt"],
    "giraffe": ["giraffe.png"],
    "zebra": [],
    "curly": ["quotes.md"],
    "dashed": ["quotes.md"],
    "kettle": ["empty kettle"],
    "where is the okapi?": ["big endian.txt"],
    "the": ["english.md"],
    "'; drop -- \\ % &|!": [],
    "?!": [],
}


@pytest.fixture(params=["indexed", "scanned"])
def seed(request, store, api):
    def seed(files):
        store.seed(files)
        if request.param == "indexed":
            api.build_index("kb")

    return seed


def paths(hits):
    return [hit.path for hit in hits]


def test_it_finds_words_as_people_write_them(seed, api):
    seed(DOCUMENTS)
    assert {query: paths(api.rank("kb", query)) for query in FINDS} == FINDS
    assert api.rank("kb", "acao")[0][2:5] == (
        2,
        "As AÇÕES e as imagens ficaram disponíveis.",
        ("AÇÕES",),
    )
    assert api.rank("kb", "wombat")[0].text == "A wombat, naïvely."
    assert api.rank("kb", "giraffe")[0][2:4] == (None, None)


def test_the_score_is_bm25(seed, api):
    """Each size is one less than a power of two, which the index stores exactly."""
    texts = {"1": "apple apple pear".ljust(31), "2": "apple".ljust(63), "3": "plum".ljust(15)}
    seed(texts)

    def bm25(count, having_it, size):
        rarity = math.log(1 + (3 - having_it + 0.5) / (having_it + 0.5))
        return rarity * count * 2.5 / (count + 1.5 * (0.25 + 0.75 * size / (109 / 3)))

    assert {hit.path: hit.score for hit in api.rank("kb", "apple pear")} == pytest.approx(
        {"1": bm25(2, 2, 31) + bm25(1, 1, 31), "2": bm25(1, 2, 63)}, abs=1e-4
    )


def test_names_and_headings_weigh_more(seed, api):
    seed(
        {
            "a.md": "Some more notes on\nrefunds, refunds\n",
            "b.md": "## Refunds\nsome notes\n",
            "c.rst": "Refunds\n=======\nsome more notes\n",
            "refunds.md": "refunds and some notes\n",
        }
    )
    assert paths(api.rank("kb", "refund")) == ["refunds.md", "b.md", "c.rst", "a.md"]
    assert paths(api.rank("kb", "refund", limit=2, offset=1)) == ["b.md", "c.rst"]


def test_the_passage_has_most_of_the_query_even_across_lines(seed, api):
    filler = "Nothing of interest is here.\n" * 30
    wrapped = "Customers get their refund\nwithin thirty days.\n"
    long_line = f"{'word ' * 100}a walrus swims {'word ' * 100}"
    seed({"f": f"A refund.\n{filler}Thirty.\n{filler}{wrapped}{filler}", "g": long_line})
    (hit,) = api.rank("kb", "refunds in thirty days")
    assert (hit.line, hit.text) == (63, "Customers get their refund within thirty days.")
    (hit,) = api.rank("kb", "walrus")
    assert hit.text == f"…{'word ' * 19}a walrus swims{' word' * 18}…"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_a_word_is_found_anywhere_in_a_large_document(seed, api, encoding):
    row = {"utf-8": 2, "utf-16": 4, "utf-32": 8}[encoding]  # bytes
    start = "x\n" * (CHUNK_SIZE // row - 2)
    text = f"{start}straddling\n{'many ordinary words' * 16_000}\n{'é' * 200_000}\nfinal\n"
    seed({"large": text.encode(encoding)})
    for word in ("straddling", "final"):
        (hit,) = api.rank("kb", word)
        assert (hit.line, hit.text) == (text.split("\n").index(word) + 1, word)
        assert paths(api.grep("kb", word)) == ["large"]
    assert paths(api.rank("kb", '"x straddling many"')) == ["large"]
    assert api.rank("kb", '"straddling x"') == []


PHRASES = {
    "wrapped": "Our **Refund**\r\n> policy is short.",
    "apart": "A refund. Policy comes later, and a policy refund, refund, refund.",
    "plural": "All refunds policy.",
    "ticket": "See PIO-1384, and PIO-99990; 9999 is no ticket.",
    "accents": "A reunia\u0303o de AÇÕES na Straße. It\u2019s done.",
    "hamlet": "To be, or not to be",
    "tokyo": "東京都に行く。京都の東",
    "vitamin": "Vitamin C",
    "rule": f"x {'-' * 500}. y",
    "Travel plan.md": "nothing",
    "setup.py": "nothing",
}
QUOTED = {
    '"refund policy"': ["wrapped"],
    "\u201crefund policy\u201d later": ["wrapped"],
    '"refund policy" "is short"': ["wrapped"],
    '"refund policy" "comes later"': [],
    '"PIO-9999"': [],
    '"pio-1384"': ["ticket"],
    '"reuniao de acoes na strasse"': ["accents"],
    '"it\'s done"': ["accents"],
    '"not to be" vitamin': ["hamlet"],
    '"東京都"': ["tokyo"],
    '"京都の東京"': [],
    '"C++"': [],
    f'"x {"- " * 20}y"': [],
    '"travel plan"': ["Travel plan.md"],
    '"setup.py"': ["setup.py"],
    'a 5" vitamin': ["vitamin"],
}


def test_a_quoted_phrase_must_be_there(seed, api):
    seed(PHRASES)
    assert {query: paths(api.rank("kb", query)) for query in QUOTED} == QUOTED
    assert api.rank("kb", '"refund policy"')[0].text == "Our **Refund** > policy is short."
    for query in ('"->"', "f" * 128, f'hash "{"f" * 128}"'):
        with pytest.raises(kbfs.Invalid, match="use grep"):
            api.rank("kb", query)


SCATTERED = {
    "PIO-1384": "PIO-13845 and PIO-7 took 1384 s.",
    "C++": "Vitamin C",
    "C#": "C and C",
    ".NET": "A net, the net.",
    "v1.2.3": "v1.2.3.4, v1.2.30 and v1.3.2",
    "max_retry_count": "Count each retry. Max retry. See default_max_retry_count.",
    "RouteCache": "The route cache",
    "--dry-run": "A dry run",
    "x-request-id": "Request id x",
    "ann@example.com": "Ann, of example.com",
    "A+": "A grade",
}


def test_an_exact_term_comes_before_its_scattered_parts(seed, api):
    filler = "Nothing of interest is here.\n" * 100
    files = {}
    for n, (term, parts) in enumerate(SCATTERED.items()):
        files[f"exact/{n}"] = f"{parts}\n{filler}We chose ({term}).\n"
        files |= {f"apart/{n}-{copy}": f"# {parts}\n{parts}\n" for copy in range(3)}
    seed(files)
    for n, term in enumerate(SCATTERED):
        for query in (term, f"What about `{term}`?"):
            for place in ("kb", "kb/exact"):
                (hit,) = api.rank(place, query, limit=1)
                assert (hit.path, hit.text) == (f"exact/{n}", f"We chose ({term})."), query
    assert len(api.rank("kb", "PIO-1384")) == 4


def test_pages_of_exact_terms_add_up(seed, api):
    seed({f"{n}": "PIO 7 " * (n % 9) + "PIO-7" * (n % 3 == 0) + " PIO" for n in range(150)})
    for query, count in (("PIO-7", 150), ('"PIO-7"', 50)):
        whole = api.rank("kb", query, limit=200)
        assert len(whole) == count and {int(hit.path) % 3 for hit in whole[:50]} == {0}
        pages = [api.rank("kb", query, limit=40, offset=n) for n in range(0, 160, 40)]
        assert [hit for page in pages for hit in page] == whole


def test_several_bases_are_ranked_as_one_would_be(seed, store, api):
    notes = {f"refund {n}.md": "How to give a refund.\n" for n in range(3)}
    others = {f"{n}.md": f"Note {n}{' on a refund' * (n < 15)} is here.\n" for n in range(300)}
    seed(others)
    store.seed(notes, "small")
    store.seed(notes | others, "both", agents=["bob"])
    query = "refund note"
    alone = [(hit.path, hit.score) for hit in api.rank("both", query, limit=18)]
    mount = store.mount()
    for cwd, places in ((None, ("kb", "small", "kb", "small/")), (mount.root, ())):
        found = store.json("search", query, *places, "-n18", cwd=cwd)
        assert [each["score"] for each in found] == [score for _, score in alone]
        assert {each["path"].partition("/")[2] for each in found} == {path for path, _ in alone}
    with api.tools("ann") as run:
        assert all(row.startswith("small/") for row in run.search("refund").splitlines()[:3])
    with pytest.raises(kbfs.Invalid, match="another query"):
        api.rank("kb", query, among=[api.tally("kb", "refund")])


def test_places_that_overlap_give_each_hit_once(seed, store):
    seed({"d/f": "walrus"})
    assert [each["path"] for each in store.json("search", "walrus", "kb", "kb/d")] == ["d/f"]


@pytest.mark.parametrize(
    "before",
    [
        "---\ntags: [refund, card]\n---\n",
        "+++\r\ntitle = 'Refund card'\r\n+++\r\n",
        "<!-- refund card -->\n",
        "See [this](refund/card.md).\n",
        "# Refund\n",
        "Refund\n======\n",
        "- [Refund](#a)\n",
        "```sh\nrefund --all\n```\n",
    ],
)
def test_the_passage_is_prose_where_the_prose_matches(before):
    sought = Sought({"refund": [0], "Refund": [0], "card": [1]}, [1.0, 1.0])
    passage = best_passage(
        f"{before}\n{'More. ' * 50}\nA refund takes days.\n", sought, is_start=True
    )
    assert (passage.line, passage.text) == (before.count("\n") + 3, "A refund takes days.")
    assert "efund" in best_passage(f"{before}\nOther words.\n", sought, is_start=True).text


def test_front_matter_is_the_passage_only_if_nothing_else_matches(seed, api):
    seed({"walrus.md": "\ufeff---\ntags: refund, seal\n---\n\nIt starts.\nA refund takes days.\n"})
    assert [api.rank("kb", query)[0][2:4] for query in ("refund", "seal", "walrus")] == [
        (6, "A refund takes days."),
        (2, "tags: refund, seal"),
        (5, "It starts."),
    ]


def test_an_unsaved_file_is_searched_to_its_end(store):
    store.seed({"f": "text"})
    mount = store.mount()
    with (mount.kb / "f").open("wb", buffering=0) as unsaved:
        unsaved.write((b"x" * 63 + b"\n") * 70_000 + b"walrus\n")
        (hit,) = store.json("search", "walrus", cwd=mount.kb)
    assert (hit["line"], hit["text"]) == (70_001, "walrus")


def test_the_command_takes_places_and_tells_what_is_wrong(seed, store, api):
    seed({"d/e/f": "a walrus\n", "g": "walrus walrus \x1b[2J\n"})
    store.seed({"h": "walrus and more\n"}, "other")
    (hit,) = store.json("search", "walruses", "kb/d")
    assert hit == {"path": "d/e/f", "score": hit["score"], "line": 1, "text": "a walrus"}
    assert store.cli("search", "walrus", "kb", "-n1").out == "g:1:walrus walrus \\x1b[2J\n"
    found = store.json("search", "walrus", "kb", "other")
    assert sorted(each["path"] for each in found) == ["kb/d/e/f", "kb/g", "other/h"]
    assert store.json("search", "absent", "kb", code=1) == []
    assert "Name a place" in store.cli("search", "walrus", code=2).err
    assert "name a folder" in store.cli("search", "walrus", "kb/g", code=1).err
    for query in ("", "long " * 300):
        with pytest.raises(kbfs.Invalid, match="1,000 characters"):
            api.rank("kb", query)


def test_inside_a_run_it_sees_the_run_s_view(seed, store):
    seed({p: f"walrus {p}\n" for p in ("gone", "a", "b", "open", "d/x", "d/e/y", "out/z")})
    store.cli("base", "set", "kb", "--deny", "Acme")
    mount = store.mount()
    mount.sh("rm gone; mv a b; mv d/e top; mkdir d/new; mv out d/new/in; mv d/x d/narwhal")
    mount.sh("echo walrus Acme > .n.swp")
    environment = {"KBFS_DATABASE_URL": "postgresql://@/none?host=/nonexistent"}

    def found(*args, cwd=mount.kb):
        hits = store.json("search", *args, cwd=cwd, env=environment)
        return sorted((each["path"], each["text"]) for each in hits)

    with (mount.kb / "open").open("wb", buffering=0) as unsaved:
        unsaved.write(b"unsaved walrus\n")
        in_d = [("d/narwhal", "walrus d/x"), ("d/new/in/z", "walrus out/z")]
        rest = [("open", "unsaved walrus"), ("top/y", "walrus d/e/y")]
        assert found("walrus") == [("b", "walrus a"), *in_d, *rest]
        assert found("walrus", "d") == found("walrus", cwd=mount.kb / "d") == in_d
        assert found("narwhal", cwd=mount.root) == [("kb/d/narwhal", "walrus d/x")]


@pytest.mark.parametrize("review", [False, True])
def test_the_tool_sees_the_run_s_own_changes_and_pages(seed, store, api, review):
    seed({f"n{n:02}": "walrus\n" for n in range(12)})
    api.link("ann", "kb", review=review)
    with api.tools("ann") as run:
        run.write("kb/new/tusks.md", "# Walrus\n")
        run.delete("kb/n00")
        first, second = run.search("walrus"), run.search("walrus", offset=10)
    assert first.startswith("kb/new/tusks.md:1:# Walrus\n") and "offset=10" in first
    found = [line.partition(":")[0] for line in f"{first}\n{second}".splitlines()]
    assert sorted(p for p in found if p.startswith(("kb/n0", "kb/n1"))) == [
        f"kb/n{n:02}" for n in range(1, 12)
    ]
