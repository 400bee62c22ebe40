"""Indexes a folder with tantivy and searches it, in the peers' environment.

It takes one line of JSON, and answers with the fields of `engines.Trial`.
"""

import importlib
import json
import re
import time
from pathlib import Path
from typing import Any

tantivy = importlib.import_module("tantivy")


def build(tree: Path) -> Any:
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("path", stored=True, tokenizer_name="raw")
    schema.add_text_field("body", stored=True, tokenizer_name="en_stem")
    index = tantivy.Index(schema.build(), path=str(Path.home()))
    writer = index.writer()
    for file in tree.rglob("*.md"):
        path, body = str(file.relative_to(tree)), file.read_text("utf-8")
        writer.add_document(tantivy.Document(path=path, body=body))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    return index


def search(index: Any, words: str, limit: int) -> list[tuple[str, str]]:
    """Gives each hit's path and passage, as kbfs does. Punctuation would be taken for syntax."""
    query = index.parse_query(" ".join(re.findall(r"[^\W_]+", words.lower())), ["body"])
    searcher = index.searcher()
    passages = tantivy.SnippetGenerator.create(searcher, query, index.schema, "body")
    found = [searcher.doc(hit) for _, hit in searcher.search(query, limit, count=False).hits]
    return [(each["path"][0], passages.snippet_from_doc(each).fragment()) for each in found]


def main() -> None:
    order, start = json.loads(input()), time.perf_counter()
    index = build(Path(order["tree"]))
    building, times, found = time.perf_counter() - start, [], []
    for query in order["queries"]:
        start = time.perf_counter()
        hits = search(index, query, order["limit"])
        times.append(time.perf_counter() - start)
        found.append([path for path, _ in hits])
    print(json.dumps({"building": building, "times": times, "found": found}))


if __name__ == "__main__":
    main()
