"""Programs for developing kbfs."""
