"""The same run on a plain folder, where there is no FUSE."""
