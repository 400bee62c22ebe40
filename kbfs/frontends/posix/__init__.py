"""A workspace as programs use a folder: open files, unsaved bytes, and the habits of editors."""
