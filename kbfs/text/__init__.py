"""Pure functions on texts: encodings, diffs, merges, the save rule and a base's deny-list.

Start with `alignment`, on which `save_rule`, `merge` and `diffs` all rest. A run enters the save
rule through `judging`, and the deny-list through `scanner`.
"""
