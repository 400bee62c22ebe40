"""The mount: a thin pyfuse3 adapter over a run."""
