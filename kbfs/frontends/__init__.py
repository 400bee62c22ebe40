"""The ways in which a run is shown to its agent: a mount, a copy and tools, and their daemon."""
