"""`import --sync`: brings a base in step with a folder. `syncing` is the way in."""
