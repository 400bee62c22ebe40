"""What a monitor, or an owner, asks about the store as a whole."""

from kbfs.model.catalog import Metrics, Problem
from kbfs.store.calls import Database


async def ping(database: Database) -> None:
    """Returns if the store answers, and raises `Unavailable` if it does not."""
    await database.schema()


async def metrics(database: Database) -> Metrics:
    """Counts the live runs, each base's commits, what waits for a decision, and the webhooks
    that fail."""
    return await database.metrics()


async def waiting(database: Database) -> int:
    """How many holds and conflicts are open, up to 1,000."""
    return await database.waiting()


async def check(database: Database) -> list[Problem]:
    """Verifies every base's tree, versions and content hashes. A sound store gives []."""
    return await database.check()
