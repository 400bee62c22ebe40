"""What waits for a person after a run: conflicts and holds.

`operations` lists and shows conflicts, and `resolving` closes them. `holds` does both for holds.
`alerts` streams the new ones of both kinds.
"""
