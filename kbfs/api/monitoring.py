"""What a monitor asks of the store."""

from kbfs.api.session import Methods, operation
from kbfs.model.catalog import Metrics


class Monitoring(Methods):
    """The store's methods for health checks and metrics."""

    @operation
    async def ping(self) -> None:
        """Returns if the store answers, and raises `Unavailable` if it does not."""
        await self._database.schema()

    @operation
    async def metrics(self) -> Metrics:
        """Counts the live runs, each base's commits, and the open conflicts and holds."""
        return await self._database.metrics()
