"""Proposals: the changes of runs under review, and the decisions about them."""
