"""Counts a replica's requests with tokens, for /metrics."""

import time
from contextlib import AbstractContextManager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class Meter:
    """The counts of one replica."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        labels = ["call", "outcome"]
        self._count = Counter("kbfs_requests", "Requests with tokens.", labels, registry=registry)
        self._seconds = Histogram("kbfs_request_seconds", "How long they took.", registry=registry)
        self._open = Gauge("kbfs_requests_under_way", "Those not yet answered.", registry=registry)

    def under_way(self) -> AbstractContextManager[object]:
        return self._open.track_inprogress()

    def count(self, call: str, outcome: str, started: float) -> None:
        """Counts a request that began at this monotonic time, and has been answered."""
        self._count.labels(call, outcome).inc()
        self._seconds.observe(time.monotonic() - started)
