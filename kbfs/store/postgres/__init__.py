"""The store in Postgres. Nothing outside this package knows SQL or asyncpg."""
