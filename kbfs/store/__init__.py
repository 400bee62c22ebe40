"""The only code that knows SQL or asyncpg."""
