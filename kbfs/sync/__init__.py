"""Between a base and a local folder: import, sync and export. `syncing` is the way into a sync."""
