"""Reads and changes made at once, outside any mount."""
