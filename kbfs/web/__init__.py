"""The page for the people who own the bases. It is thin over the Python API."""
