"""The process that serves one run, and its clients."""
