"""The mount: a thin pyfuse3 adapter over a run, its daemon, and the daemon's client."""
