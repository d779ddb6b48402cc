"""A coordinator's Prometheus metrics."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from packshot.cluster.admission import TURNS, Turnstile
from packshot.cluster.health import shard_health
from packshot.proto.results import SearchResult, Status
from packshot.shards.interface import Shard

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """No label takes its value from a caller, so their number is bounded."""

    def __init__(
        self, shards: Callable[[], Sequence[Shard]], folder: Path | None, queues: Sequence[Turnstile]
    ) -> None:
        """`folder` lies on the disk whose free space is reported."""
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Shards(shards, folder))
        ours: dict[str, Any] = {"namespace": "packshot", "registry": registry}
        request = ["protocol", "operation"]
        self.requests = Counter("requests", "Finished requests.", [*request, "code"], **ours)
        self.request_seconds = Histogram(
            "request_seconds", "From a request's arrival to its answer.", request, buckets=_SECONDS, **ours
        )
        waiting = Gauge("queue_depth", "Searches and additions that wait for their turn.", **ours)
        waiting.set_function(lambda: sum(each.waiting for each in queues))
        running = Gauge("busy_workers", f"Searches and additions at work, at most {TURNS} of each.", **ours)
        running.set_function(lambda: sum(each.running for each in queues))
        self._searches = Counter("searches", "Answered searches.", ["status"], **ours)
        self._stage_seconds = Histogram(
            "search_stage_seconds", "A search's time in each stage.", ["stage"], buckets=_SECONDS, **ours
        )
        for status in get_args(Status):
            self._searches.labels(status)  # a rate needs the zero before the first one

    def count_search(self, result: SearchResult) -> None:
        self._searches.labels(result.status).inc()
        for stage, spent in result.timings_ms.items():
            self._stage_seconds.labels(stage).observe(spent / 1000)


class _Shards(Collector):
    """Asks the shards at every scrape."""

    def __init__(self, shards: Callable[[], Sequence[Shard]], folder: Path | None) -> None:
        self._shards, self._folder = shards, folder

    def collect(self) -> Iterator[GaugeMetricFamily]:
        up = GaugeMetricFamily("packshot_replica_up", "1 if it can answer.", labels=["shard", "replica"])
        sizes = {
            name: GaugeMetricFamily(f"packshot_{name}", "In one replica of the shard.", labels=["shard"])
            for name in ("products", "images", "segments", "disk_bytes")
        }
        for place, shard in enumerate(shard_health(self._shards())):
            for index, alive in enumerate(shard.replicas):
                up.add_metric([str(place), str(index)], alive)
            for name, family in sizes.items():
                if shard.stats:
                    family.add_metric([str(place)], getattr(shard.stats, name))
        yield from (up, *sizes.values())
        if self._folder:
            with suppress(FileNotFoundError):  # this machine holds no replica
                free = shutil.disk_usage(self._folder).free
                yield GaugeMetricFamily("packshot_disk_free_bytes", "On this machine's catalog disk.", free)
