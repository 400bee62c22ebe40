"""What waits for a person after a run: conflicts and holds."""
