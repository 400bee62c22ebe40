"""What a repository's own text makes relevant. The repository is kbfs, with a few files added."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from kbfs.distill import notes, repository, usage
from kbfs.distill.funnel import Funnel
from kbfs.distill.relevance import Relevance
from kbfs.distill.topic import topic_of
from kbfs.distill.vocabulary import Vocabulary
from kbfs.model.errors import KbfsError

ROOT = Path(__file__).parents[2]
CODE = """
class RouteCache:
    def evict(self, trip):
        "An empty trip has no route to evict from the RouteCache."
"""
DOCS = """
O sistema calcula a rota de cada entrega, e limita as paradas por rota. Para uma entrega que
atrasa, o motorista recebe um aviso. As paradas de uma rota ficam em cache.
"""


SESSION = [
    "Fixed `RouteCache.evict()` on an empty trip",
    "Timed the route cache",
    "Renamed live.py",
]


def outcomes(vocabulary, *lines, others=None, title=""):
    """Of the lines of one session."""
    text = "".join([f"# {title}\n", *(f"- {line}\n" for line in lines)])
    result = Funnel(notes.read(text, "notes"), Relevance(vocabulary, others), []).run()
    passed = {each.line: "asked" if each.is_doubtful else "written" for each in result.passed}
    return [passed.get(line, "dropped") for line in lines]


def score(vocabulary, text):
    return vocabulary.fit(topic_of(text)).score


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    root = tmp_path_factory.mktemp("repositories") / "rich"
    shutil.copytree(ROOT / "kbfs/store", root / "src", ignore=shutil.ignore_patterns("*.pyc"))
    files = {"a.py": CODE * 3, "leia.md": DOCS * 3, "live.py": "", "table.py": "", "README.md": ""}
    for path, text in (files | {"to-do/render.py": "def rendering(to_do): pass\n" * 3}).items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text, "utf-8")
    return repository.vocabulary(root, ["TW"])


@pytest.mark.parametrize(
    "line",
    [
        "Fixed `RouteCache.evict()` on an empty trip",
        "Pus um limite de 60 paradas por rota",
        "Avisei o motorista quando a entrega atrasa",
        "Showed TW to a friend",
    ],
)
def test_a_line_about_what_is_in_the_files_is_relevant(vocabulary, line):
    assert outcomes(vocabulary, line) == ["written"]


@pytest.mark.parametrize(
    "line",
    [
        "Saw a live show with my sister",
        "Wiped the kitchen table",
        "Baked a rich chocolate cake",
        "Paid the dentist",
        "Fui ao mercado e comprei frutas",
        "Fixed the shader for translucent sprites",
    ],
)
def test_a_line_that_only_shares_an_everyday_word_is_not(vocabulary, line):
    assert outcomes(vocabulary, line) == ["dropped"]


def test_the_reason_names_the_words_that_decided(vocabulary):
    in_favour, against = vocabulary.fit(topic_of("the kitchen table")).why.split("against it")
    assert '"table"' in in_favour and '"kitchen"' in against


@pytest.mark.parametrize(
    "line", ["Rewrote the to-do rendering", "Cancelled the statement when a connection times out"]
)
def test_a_line_in_the_words_of_all_software_is_asked_about(vocabulary, line):
    assert outcomes(vocabulary, line) == ["asked"]


def test_a_line_that_could_be_from_any_project_follows_its_session(vocabulary):
    line = "Updated the README"
    foreign = ["Fixed the shader for translucent sprites", "Tuned `SpriteBatch` in atlas.cpp"]
    assert outcomes(vocabulary, line) == ["asked"]
    assert outcomes(vocabulary, *SESSION, line)[-1] == "written"
    assert outcomes(vocabulary, line, title="RouteCache") == ["written"]
    assert outcomes(vocabulary, *foreign, line)[-1] == "dropped"


def test_a_session_reaches_only_so_far(vocabulary):
    far = [f"Walked to the beach {number} times" for number in range(8)]
    assert outcomes(vocabulary, *SESSION * 9, *far, "Updated the README")[-1] == "dropped"


@pytest.mark.parametrize(
    "stray",
    [
        "Wiped the kitchen table",
        "Bought milk",
        "Tuned `SpriteBatch` in atlas.cpp",
        "Fui ao mercado",
    ],
)
def test_a_stray_line_fails_inside_a_session(vocabulary, stray):
    assert outcomes(vocabulary, *SESSION, stray, *SESSION)[3] == "dropped"


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("Rewrote the parser", "written"),
        ("Sorted every very long and strangely worded remark in invoice.py", "written"),
        ("Slowed the rate_limiter down considerably overnight", "written"),
        ("Moved BasketEditor somewhere quieter", "written"),
        ("Reorganized geocoding", "written"),
        ("Cancelled my gym subscription", "dropped"),
        ("Wiped the kitchen table", "dropped"),
    ],
)
def test_file_names_are_enough_unless_everyday_use_explains_the_word(line, outcome):
    files = "parser.py invoice.py rate_limiter.py table.py "
    files += "BasketEditor.tsx geocoding/a subscriptions"
    assert outcomes(Vocabulary([], files.split()), line) == [outcome]


def test_the_words_of_all_software_need_their_session_however_much_the_repository_uses_them():
    ours = Vocabulary([], ["parser.py"], usage.usage_of([b"test dependencies\n" * 900]))
    line = "Updated the test dependencies"
    assert outcomes(ours, line) == ["asked"]
    assert outcomes(ours, line, "Fixed the parser") == ["written"] * 2


@pytest.mark.parametrize(
    ("line", "is_private"),
    [
        ("Moved my code into the teller", False),
        ("Movi meu código para o teller", False),
        ("Renewed my license", True),
        ("Told the teller about my rash", True),
    ],
)
def test_my_code_is_not_private_life(line, is_private):
    against = Vocabulary([], ["teller.py"]).fit(topic_of(line)).why.partition("against it")[2]
    assert ('"my"' in against or '"meu"' in against) == is_private


def test_a_word_of_life_is_no_objection_where_the_repository_is_about_it():
    assert outcomes(Vocabulary([], ["recipe.py"]), "Validated each recipe") == ["written"]


@pytest.mark.parametrize(
    "line",
    [
        "Fixed it",
        "I also fixed it",
        "ui: fixed it",
        "Fixed: it",
        "Sat and fixed it",
        "Corrigi e testei o x",
    ],
)
def test_an_opening_verb_is_no_evidence(line):
    text = usage.usage_of([b"Fixed: corrigi, testei\n" * 500])
    assert outcomes(Vocabulary([], [], text), line) != ["written"]


def test_a_name_that_the_repository_lacks_is_evidence_against(vocabulary):
    assert score(vocabulary, "trip_cache") < score(vocabulary, "trip cache")
    assert score(vocabulary, "trip.py") < score(vocabulary, "trip py")
    assert score(vocabulary, "RouteCache") > score(vocabulary, "route cache")


def test_a_line_goes_to_the_checkout_that_fits_it_best():
    ours = Vocabulary([], ["parser.py", "invoice.py"])
    others = {"../lexer": Vocabulary([], ["parser.py", "tokenizer.py"])}
    lines = ["Moved the parser into tokenizer.py", "Fixed the parser", "Rounded the invoice"]
    assert [outcomes(ours, line)[0] for line in lines] == ["written"] * 3
    assert [outcomes(ours, x, others=others)[0] for x in lines] == ["dropped", "asked", "written"]
    assert outcomes(ours, *lines[1:], others=others) == ["written"] * 2


@pytest.mark.parametrize("has_git", [True, False])
def test_only_the_project_s_own_text_is_read(repo, tmp_path, has_git):
    own = {"a.py": b"quokka", "wide.txt": "wombat".encode("utf-16"), "old.txt": b"a\xe7ucena"}
    others = {
        "vendor/x.js": b"axolotl",
        "a.bin": b"\0 pangolin",
        "a.min.js": b"tapir",
        "data.json": b"okapi " * 1000,
        "notes.md": b"narwhal",
        ".distillignore": b"capybara",
        "../outside": b"dugong",
    }
    if has_git:
        subprocess.run(["git", "init", "-q", repo], check=True)
        (repo / ".gitignore").write_text("ignored")
        (repo / ".gitattributes").write_text("made.py linguist-generated")
        others |= {"ignored": b"gharial", "made.py": b"numbat"}
    for path, data in (own | others).items():
        (repo / path).parent.mkdir(exist_ok=True)
        (repo / path).write_bytes(data + b"\n\0"[: 1 + (path == "wide.txt")])
    (repo / "link").symlink_to("../outside")
    os.mkfifo(repo / "pipe")
    vocabulary = repository.vocabulary(repo, [], [repo / "notes.md"])
    words = [
        "quokka",
        "wombat",
        "açucena",
        *(data.split()[-1].decode() for data in others.values()),
    ]
    assert [word for word in words if score(vocabulary, word) > 0] == words[:3]


def test_an_identifier_past_the_counted_sample_is_still_known():
    found = usage.usage_of([b"filler\n" * 2**21, b"x = RouteCache(max_stops)"])
    assert {("rout", "cach"), ("max", "stop")} <= found.pairs and ("cach", "max") not in found.pairs
    assert found.has("max_stops") and found.has("filler") and not found.has("MaxStops")


def test_the_project_is_named_by_its_manifests(repo):
    (repo / "package.json").write_text('{"name": "@harborly/app"}')
    (repo / "pyproject.toml").write_text('[project]\nname = "ebbtide"')
    assert repository.vocabulary(repo, ["TW"]).names == ["tidewater", "harborly", "ebbtide", "TW"]
    (repo / "package.json").write_text('{\n"name"')
    with pytest.raises(KbfsError, match=r"package\.json cannot be read .*line 2"):
        repository.vocabulary(repo, [])
