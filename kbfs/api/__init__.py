"""The Python API. `kbfs` exports what is public of it, and the command line is built on it."""
