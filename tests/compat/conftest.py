import contextlib
import functools

import pytest

from tests.compat.scene import furnish
from tests.compat.sides import Side, both_sides
from tools import release


@pytest.fixture(scope="session")
def scenes(cluster, tmp_path_factory):
    """Gives the scene of a release, which that release makes once."""

    @functools.cache
    def scene_of(version):
        installed, name = release.install(version), cluster.new_database("template0")
        old = Side(cluster.url_of(name), tmp_path_factory.mktemp("scene"), installed)
        with contextlib.closing(old.database), contextlib.closing(old):
            return furnish(old, name, version)

    return scene_of


@pytest.fixture(params=release.RELEASES)
def version(request):
    return request.param


@pytest.fixture
def scene(scenes, version):
    return scenes(version)


@pytest.fixture
def sides(cluster, scene, tmp_path):
    with both_sides(cluster, tmp_path, scene) as both:
        yield both


@pytest.fixture
def old(sides):
    """A released kbfs, on a copy of the store that it made."""
    return sides[0]


@pytest.fixture
def new(sides):
    """The current kbfs, on the same database. Its first command makes the upgrade."""
    return sides[1]
