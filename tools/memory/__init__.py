"""Measures `kbfs distill` on a model-labelled set of notes."""
