"""What a repository's own text makes relevant. The repository is kbfs, with a few files added."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from kbfs.distill import repository, usage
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
        "Rewrote the to-do rendering",
        "Updated the README",
        "Pus um limite de 60 paradas por rota",
        "Avisei o motorista quando a entrega atrasa",
        "Cancelled the statement when a connection times out",
        "Showed TW to a friend",
    ],
)
def test_a_line_about_what_is_in_the_files_is_relevant(vocabulary, line):
    assert vocabulary.objection(line) is None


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
    assert vocabulary.objection(line)


def test_the_reason_names_the_words_that_decided(vocabulary):
    in_favour, against = vocabulary.judge("Wiped the kitchen table").why.split("against it")
    assert '"table"' in in_favour and '"kitchen"' in against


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
    assert [word for word in words if not vocabulary.objection(f"Saw {word}")] == words[:3]


def test_an_identifier_past_the_counted_sample_is_still_known():
    found = usage.usage_of([b"filler\n" * 2**21, b"x = RouteCache(max_stops)"])
    assert {("rout", "cach"), ("max", "stop")} <= found.pairs and ("cach", "max") not in found.pairs


def test_the_project_is_named_by_its_manifests(repo):
    (repo / "package.json").write_text('{"name": "@harborly/app"}')
    (repo / "pyproject.toml").write_text('[project]\nname = "ebbtide"')
    assert repository.vocabulary(repo, ["TW"]).names == ["tidewater", "harborly", "ebbtide", "TW"]
    (repo / "package.json").write_text('{\n"name"')
    with pytest.raises(KbfsError, match=r"package\.json cannot be read .*line 2"):
        repository.vocabulary(repo, [])
