"""The store's client: the only code that knows SQL or asyncpg.

Start with `calls`, the table of all that the store can be asked. `reader`, `writer` and `contents`
wrap those calls for one base.
"""
