"""Finding text: grep, ranked search and the index."""
