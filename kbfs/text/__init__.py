"""Pure work on texts: their encodings, diffs, merges, the save rule, and a base's deny-list."""
