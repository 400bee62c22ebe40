"""What `purge` leaves in the index, judged by a dump."""

from tests.dumps import holding


def test_purge_leaves_no_spelling_whose_stem_another_document_has(store, api):
    store.seed({"other": "a walrus, a seal, a narwhal and a tusk"})
    api.build_index("kb")
    # The first version's segment is rebuilt without it, long before the purge.
    for text in ("Walruses", "sealing narwhalTusk walrus"):
        store.put("secret", text)
        api.build_index("kb")
    store.put("late", "Sealed")
    store.sql("select kbfs.index_step(1, true)")
    assert "index_words.word" in holding(store.url, "sealing")
    api.purge("kb/secret")
    for spelling in ("Walruses", "sealing", "narwhalTusk"):
        assert holding(store.url, spelling) == set()
    assert [each.path for each in api.grep("kb", "walrus|Sealed")] == ["late", "other"]
    assert {hit.words for hit in api.rank("kb", "seals")} == {("seal",), ("Sealed",)}
