"""A tools run in the shape that an agent framework expects. Each module needs its framework."""
