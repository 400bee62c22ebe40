"""Knowledge bases in Postgres, as ordinary folders. The subpackages are internal."""

__version__ = "0.1.0"
