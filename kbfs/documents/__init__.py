"""Reading, changing and listing documents, outside any run."""
