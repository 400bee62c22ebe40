"""The two stores with every feature imported, as programs get them.

Only a command gains by importing a feature at its first use. A program's loop must not wait for an
import, its kbfs may be upgraded on disk while it runs, and its tests may patch a store's methods.
"""

import inspect

from kbfs.api.store import AsyncStore, Store

__all__ = ["AsyncStore", "Store"]

inspect.getmembers(AsyncStore)
inspect.getmembers(Store)
