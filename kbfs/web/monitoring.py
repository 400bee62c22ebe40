"""The addresses for machines: /healthz and /metrics. They answer in plain text."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import trio
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from kbfs import AsyncStore, KbfsError, Metrics

_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_HEALTH_TIMEOUT = 2
_HEALTH_KEPT = 1


class Monitor:
    def __init__(self, store: AsyncStore, of_calls: Collector | None) -> None:
        self._store = store
        self._of_calls = of_calls
        self._asking = trio.Lock()
        self._asked_at = -math.inf
        self._is_healthy = False

    async def health(self, _: Request) -> Response:
        """Anybody may ask, so the answer gives no cause, and callers share one question to the
        store."""
        async with self._asking:
            if trio.current_time() - self._asked_at > _HEALTH_KEPT:
                self._is_healthy = await self._store_answers()
                self._asked_at = trio.current_time()
        if self._is_healthy:
            return PlainTextResponse("ok\n")
        return PlainTextResponse("The store does not answer.\n", 503)

    async def metrics(self, _: Request) -> Response:
        try:
            counted = await self._store.metrics()
        except KbfsError as error:
            return PlainTextResponse(f"{error.cause}\n", 503)
        collectors = filter(None, (_Families(counted), self._of_calls))
        return Response(b"".join(map(generate_latest, collectors)), media_type=_FORMAT)

    async def _store_answers(self) -> bool:
        try:
            with trio.fail_after(_HEALTH_TIMEOUT):
                await self._store.ping()
        except (KbfsError, trio.TooSlowError):
            return False
        return True


@dataclass
class _Families(Collector):
    counted: Metrics

    def collect(self) -> Iterator[Metric]:
        gauges = {
            "live_runs": "Mounts and copies that have not ended or been taken for dead.",
            "open_conflicts": "Conflicts that wait for a decision.",
            "oldest_conflict_seconds": "The age of the oldest open conflict, or 0.",
            "open_holds": "Holds that wait for a decision.",
            "oldest_hold_seconds": "The age of the oldest open hold, or 0.",
            "open_proposals": "Proposals that wait for a decision.",
            "oldest_proposal_seconds": "The age of the oldest open proposal, or 0.",
            "failing_webhooks": "Webhooks whose last attempt has failed.",
            "oldest_undelivered_seconds": "The age of the oldest event that a webhook lacks, or 0.",
        }
        for name, meaning in gauges.items():
            yield GaugeMetricFamily(f"kbfs_{name}", meaning, getattr(self.counted, name))
        # One sum would fall when a base is deleted, and Prometheus would take that for a restart.
        commits = CounterMetricFamily(
            "kbfs_commits", "Commits that changed a base.", labels=["base"]
        )
        for base, count in self.counted.commits.items():
            commits.add_metric([base], count)
        yield commits
        for name, meaning, by_base in (
            ("used", "What a base stores, history included.", self.counted.used),
            ("quota", "The most that a base may store, if it has a quota.", self.counted.quotas),
        ):
            sizes = GaugeMetricFamily(f"kbfs_{name}_bytes", meaning, labels=["base"])
            for base, size in by_base.items():
                sizes.add_metric([base], size)
            yield sizes
