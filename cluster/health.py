"""What a coordinator sees of its shards just now."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from packshot.proto.calls import Call, calling
from packshot.proto.errors import PackshotError
from packshot.shards.interface import Shard, ShardStats
from packshot.shards.link import Link
from packshot.shards.remote import RemoteShard

PROBE_SECONDS = 2.0  # a replica that takes longer counts as down


@dataclass(frozen=True)
class ShardHealth:
    replicas: list[bool]  # whether each can answer reads
    stats: ShardStats | None  # None if none can


def shard_health(shards: Sequence[Shard]) -> list[ShardHealth]:
    """Asks all replicas at once, so that frozen ones do not add up."""
    links = [shard.links if isinstance(shard, RemoteShard) else [] for shard in shards]
    with ThreadPoolExecutor(len(shards) + sum(map(len, links)), "packshot-probe") as pool:
        stats = pool.map(_stats, shards)
        answers = [pool.map(_answers, each) for each in links]
        return [
            ShardHealth(list(replicas) or [found is not None], found)  # a local shard is its only replica
            for replicas, found in zip(answers, stats, strict=True)
        ]


def _answers(link: Link) -> bool:
    try:
        return bool(link.ask("state", [], timeout=PROBE_SECONDS).whole)
    except PackshotError:
        return False


def _stats(shard: Shard) -> ShardStats | None:
    try:
        with calling(Call(time.monotonic() + PROBE_SECONDS)):
            return shard.stats()
    except PackshotError:
        return None
