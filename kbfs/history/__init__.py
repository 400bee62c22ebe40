"""What has happened to a base, and how it is brought back: logs, diffs, undo and restore."""
