"""Proposals: the changes of runs under review, and the decisions about them.

Start with `deciding.approve`. It commits the plan that `forecast` makes with the pure `approval`,
and `showing` shows that same plan beforehand.
"""
