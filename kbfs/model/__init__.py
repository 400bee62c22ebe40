"""The values that all other code speaks in: nodes, names, changes, records and errors."""
