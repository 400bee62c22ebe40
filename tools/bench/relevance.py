"""How well ranked search ranks, on a data set in BEIR's format, beside bm25s."""

import csv
import gzip
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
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


class DataSet:
    """Documents, and the queries for which some of them are labelled as relevant."""

    def __init__(self, folder: Path) -> None:
        with gzip.open(folder / "corpus.jsonl.gz") as lines:
            documents = map(json.loads, lines)
            self.texts = {f"{d['_id']}.md": f"# {d['title']}\n\n{d['text']}\n" for d in documents}
        labels: dict[str, dict[str, int]] = defaultdict(dict)
        with (folder / "qrels.tsv").open() as rows:
            for query, document, grade in [*csv.reader(rows, delimiter="\t")][1:]:
                labels[query][f"{document}.md"] = int(grade)
        with (folder / "queries.jsonl").open("rb") as lines:
            queries = {q["_id"]: q["text"] for q in map(json.loads, lines) if q["_id"] in labels}
        self.queries: list[str] = [*queries.values()]
        self._labels = [labels[query] for query in queries]

    def write(self, tree: Path) -> None:
        for name, text in self.texts.items():
            (tree / name).write_text(text, "utf-8")

    def score(self, found: Sequence[Sequence[str]]) -> float:
        """The mean nDCG@10 of the paths that each query gave."""
        return mean(_ndcg(*each) for each in zip(found, self._labels, strict=True))


def relevance(rig: Rig) -> Iterator[Row]:
    if rig.data_set is None:
        yield Row("nDCG@10", "not measured: give --data-set")
        return
    data = DataSet(rig.data_set)
    with rig.scratch() as folder, kbfs.connect(rig.url) as store:
        data.write(folder)
        store.build_index(base := rig.base(folder, "relevance"))
        hits = [store.rank(base, query, limit=_DEPTH) for query in data.queries]
    rig.drop(base)
    ours = data.score([[hit.path for hit in each] for each in hits])
    theirs = data.score(_by_bm25s(data.texts, data.queries))
    work = f"nDCG@10 on {rig.data_set.name}, {len(data.queries)} queries"
    yield Row(work, f"{ours:.3f}", f"bm25s {theirs:.3f}", "", "≥ 0.69", ours >= 0.69)
