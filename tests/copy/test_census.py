import contextlib
import os

from kbfs.frontends.copy import stamps
from kbfs.frontends.copy.census import Census
from tests.support import wait_for


def test_it_sums_up_each_folder_as_the_listing_would(tmp_path):
    folders = [tmp_path / f"{n}{'é' * 100}" for n in range(300)]
    for number, folder in enumerate(folders):
        folder.mkdir()
        (folder / "file").write_text("x" * number)
    with contextlib.closing(Census(str(tmp_path))) as census:
        for folder in (tmp_path, *folders):
            descriptor = os.open(folder, os.O_RDONLY)
            assert wait_for(lambda d=descriptor: census.of(d)) == stamps.summary(descriptor)
            os.close(descriptor)
