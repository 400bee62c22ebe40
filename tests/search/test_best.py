"""The best documents of an index of many segments, beside a BM25 that scores them all."""

import math
import random
from collections import Counter
from statistics import mean

import pytest


@pytest.mark.parametrize("seed", range(2))
def test_a_search_that_skips_hopeless_documents_still_finds_the_best(store, api, seed):
    rng, vocabulary = random.Random(seed), [f"w{n}" for n in range(30)]
    rarities = [1 / n for n in range(1, 31)]

    def some_words():
        words = rng.choices(vocabulary, rarities, k=rng.choice([2, 7, 15]))
        words += ["de", "que", "para"] * (rng.random() < 0.2)  # which makes it Portuguese
        # Each size is one less than a power of two, which the index stores exactly.
        return f" {' '.join(words)}".ljust(rng.choice([127, 255, 1023]))

    texts = {f"d{n % 3}/{n}": some_words() for n in range(400)}
    store.seed(texts)
    store.sql("select kbfs.start_index(1)")
    while store.sql("select kbfs.index_some(1, 20000, 20000, false)")[0][0]:
        pass
    for path in rng.sample([*texts], 10):
        texts[path] = some_words()
        store.put(path, texts[path])
    counts = {path: Counter(text.split()) for path, text in texts.items()}
    having, average = (
        Counter(w for each in counts.values() for w in each),
        mean(map(len, texts.values())),
    )

    def bm25(path, word):
        count, norm = counts[path][word], 0.25 + 0.75 * len(texts[path]) / average
        rarity = math.log(1 + (len(texts) - having[word] + 0.5) / (having[word] + 0.5))
        return rarity * count * 2.5 / (count + 1.5 * norm)

    for _ in range(30):
        query, limit = rng.sample(vocabulary, rng.randint(1, 8)), rng.choice([1, 3, 10, 50])
        only = rng.choice(["", "d1/"])
        scores = {p: sum(bm25(p, word) for word in query) for p in texts if p.startswith(only)}
        # With fewer than four words, each would be an exact term.
        padded = " ".join([*query, "none", "neither", "nowhere"])
        hits = api.rank("kb", padded, limit=limit, include=[only] if only else [])
        best = sorted(filter(None, scores.values()), reverse=True)[:limit]
        assert [hit.score for hit in hits] == pytest.approx(best, abs=1e-4)
        assert [scores[hit.path] for hit in hits] == pytest.approx(best)


def test_two_forms_of_a_word_that_every_portuguese_document_has_still_score(store, api):
    store.seed({f"n{n}": " de que para deploying" + " deploy" * n for n in (1, 2, 3)})
    scanned = api.rank("kb", "deploy deploying")
    assert [hit.path for hit in scanned if hit.score > 0] == ["n3", "n2", "n1"]
    api.build_index("kb")
    assert api.rank("kb", "deploy deploying") == scanned
