"""Upkeep: the work that keeps a store quick and small, and that nobody should have to ask for.

`jobs.py` lists it, `keeper.py` gives a job its turn on a base, and `operations.py` says who does
that when: a server all the time, and otherwise the owner's commands.
"""
