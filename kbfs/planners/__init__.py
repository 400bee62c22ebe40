"""The pure decisions that every way of changing a base shares."""
