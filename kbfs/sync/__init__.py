"""Between a base and a local folder: import, sync and export.

Start with `syncing`, which names the modules of a sync in order. `importing` and `exporting` are
simpler, as they remember nothing between calls. `listing` reads the folder for import and sync.
"""
