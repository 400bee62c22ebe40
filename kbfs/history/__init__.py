"""What has happened to a base, and how it is brought back: logs, diffs, blame, undo and restore.

Start with `effects`, which defines a row and a run's net effect; `rows` reads them from the
store. `undo` and `restore` do the I/O around the pure `undo_plan` and `restore_plan`.
"""
