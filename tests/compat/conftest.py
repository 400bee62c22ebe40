import contextlib

import pytest

from tests.compat import scene
from tests.compat.sides import Side, both_sides
from tools import release


@pytest.fixture(scope="session")
def installed():
    return release.install()


@pytest.fixture
def sides(cluster, installed, tmp_path):
    with both_sides(cluster, tmp_path, installed) as both:
        yield both


@pytest.fixture
def old(sides):
    """The released kbfs, on a database that is empty until its first command."""
    return sides[0]


@pytest.fixture
def new(sides):
    """The current kbfs, on the same database. Its first command makes the upgrade."""
    return sides[1]


@pytest.fixture(scope="session")
def furnished(cluster, installed, tmp_path_factory):
    """A template of a store that the released kbfs has used in every way, and facts about it."""
    name = cluster.new_database("template0")
    old = Side(cluster.url_of(name), tmp_path_factory.mktemp("scene"), installed)
    with contextlib.closing(old.database), contextlib.closing(old):
        return scene.furnish(old, name)
