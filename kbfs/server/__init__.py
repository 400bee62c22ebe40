"""The part of `kbfs serve` that is for programs: the store's calls, for callers with tokens.

It keeps nothing that another replica would need. `app.py` is the way in.
"""
