"""The store behind `kbfs serve`: the same calls, as HTTP requests."""
