"""Runs and an outside writer work at random through faults, and a ledger says what was lost."""
