"""How well ranked search ranks, on a data set in BEIR's format, beside bm25s."""

import csv
import gzip
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import mean

import kbfs
from tools.bench.rig import Rig
from tools.bench.table import Row

_DEPTH = 10


def _ndcg(found: Sequence[str], relevant: Mapping[str, int]) -> float:
    def gain(grades: Sequence[int]) -> float:
        return sum(grade / math.log2(rank + 2) for rank, grade in enumerate(grades[:_DEPTH]))

    best = sorted(relevant.values(), reverse=True)
    return gain([relevant.get(each, 0) for each in found]) / gain(best)


def _by_bm25s(texts: Mapping[str, str], queries: Sequence[str]) -> list[list[str]]:
    """With its default parameters, and English stems and stop words."""
    import bm25s
    import Stemmer

    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    ids, peer = [*texts], bm25s.BM25()
    peer.index(bm25s.tokenize([*texts.values()], **options), show_progress=False)
    found, _ = peer.retrieve(bm25s.tokenize(queries, **options), k=_DEPTH, show_progress=False)
    return [[ids[number] for number in row] for row in found]


def relevance(rig: Rig) -> Iterator[Row]:
    if rig.data_set is None:
        yield Row("nDCG@10", "not measured: give --data-set")
        return
    with gzip.open(rig.data_set / "corpus.jsonl.gz") as lines:
        texts = {d["_id"]: f"# {d['title']}\n\n{d['text']}\n" for d in map(json.loads, lines)}
    labels: dict[str, dict[str, int]] = defaultdict(dict)
    with (rig.data_set / "qrels.tsv").open() as rows:
        for query, document, grade in [*csv.reader(rows, delimiter="\t")][1:]:
            labels[query][document] = int(grade)
    with (rig.data_set / "queries.jsonl").open("rb") as lines:
        queries = {q["_id"]: q["text"] for q in map(json.loads, lines) if q["_id"] in labels}
    with rig.scratch() as folder, kbfs.connect(rig.url) as store:
        for name, text in texts.items():
            (folder / f"{name}.md").write_text(text, "utf-8")
        store.build_index(base := rig.base(folder, "relevance"))
        hits = [store.rank(base, query, limit=_DEPTH) for query in queries.values()]
    rig.drop(base)
    ours, theirs = (
        mean(_ndcg(each, labels[query]) for query, each in zip(queries, found, strict=True))
        for found in (
            [[hit.path.removesuffix(".md") for hit in each] for each in hits],
            _by_bm25s(texts, [*queries.values()]),
        )
    )
    work = f"nDCG@10 on {rig.data_set.name}, {len(queries)} queries"
    yield Row(work, f"{ours:.3f}", f"bm25s {theirs:.3f}", "", "≥ 0.69", ours >= 0.69)
