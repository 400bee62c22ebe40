"""Filters work notes into an agent's context file. Only `sources`, `pieces`, `repository` and
`target` do I/O."""
