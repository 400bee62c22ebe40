"""Finding text: grep, ranked search and the index.

Start with `operations`. For a grep, `sifting` fetches the documents that may match, and `matching`
runs grep on them. For a ranked search, read `ranking`. The index itself is in the store's SQL.
"""
