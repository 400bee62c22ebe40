"""One run, with no kernel in sight: its view, files, journal and end."""
