"""What has happened to a base, and how it is brought back: logs, diffs, undo and restore.

Start with `effects`, which defines an event and a run's net effect; `events` reads them from the
store. `undo` and `restore` do the I/O around the pure `undo_plan` and `restore_plan`.
"""
