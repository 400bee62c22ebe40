"""kbfs beside the programs that a user might pick in its place."""
