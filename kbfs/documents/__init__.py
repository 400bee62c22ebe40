"""Reading, changing and listing documents from outside a run.

Start with `operations`, whose changes are short runs around `run/documents.py`. `browsing` has the
paged listings, and `following` finds where a document's links lead.
"""
