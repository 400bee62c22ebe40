"""A proposal that later runs go on from."""

import io
import tarfile

from kbfs import AsyncStore


def test_a_continued_proposal_leads_to_its_successor_which_can_be_tried(store, site):
    store.seed({"a": "1\n", "d/b": "kept"}, review=True, continues=True)
    for line in "23":
        store.turn(f"echo {line} >> a")
    first = site.ask("/proposals/1").text
    assert 'href="/proposals/2"' in first and "/archive" not in first
    assert site.ask("/proposals/1/archive").status == 404
    assert 'href="/proposals/2/archive"' in site.ask("/proposals/2").text
    answer = site.ask("/proposals/2/archive")
    assert answer.headers["content-disposition"].endswith("proposal-2.tar")
    with tarfile.open(fileobj=io.BytesIO(answer.data)) as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    assert files == {"a": b"1\n2\n3\n", "d/b": b"kept"}
    assert store.text("a") == "1\n" and store.api(AsyncStore.proposal, 2).state == "open"
