"""Renders what agents wrote. Nothing of theirs runs, and nothing is loaded from another host.

Parsing can take any time and memory, so a `worker` process does it, under limits. It gives HTML
with the links still open, as `pieces`. Then `linking` asks the store where those lead.
"""
