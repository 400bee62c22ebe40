"""A run as tools, for an agent that has no folder."""
