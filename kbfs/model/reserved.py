"""The names to which kbfs gives a meaning of its own."""

CONTROL_FOLDER = ".kbfs"
IGNORE_FILE = ".kbfsignore"
