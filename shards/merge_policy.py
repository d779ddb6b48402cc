"""Which segments to merge next."""

from collections.abc import Sequence

from packshot.shards.snapshot import SegmentInfo

MAX_SEGMENTS = 8  # not counting full ones: each costs a scan a cache miss or two for every query word
MAX_SOURCES = 32  # of one merge
# No merge makes a larger segment than this. That bounds its time and the disk space it needs meanwhile,
# and a segment's running sums stay in the processor's cache. Above half of it, a segment is full.
MAX_IMAGES = 1 << 17
MAX_POSTINGS = 1 << 27
MAX_DEAD_SHARE = 0.25  # a segment with more is rewritten


def plan_merge(segments: Sequence[SegmentInfo]) -> list[SegmentInfo]:
    """The sources of the next merge; none if all is well."""
    if empty := [info for info in segments if not info.live]:
        return empty
    growing = sorted((info for info in segments if _fullness(info) <= 0.5), key=_fullness)
    if len(growing) > MAX_SEGMENTS:
        return _most_even_run(growing)
    return [info for info in segments if info.dead > MAX_DEAD_SHARE * info.images][:1]


def _most_even_run(by_size: list[SegmentInfo]) -> list[SegmentInfo]:
    """The neighbours in size whose largest grows by the greatest factor, so that each is seldom rewritten."""
    sizes = [_fullness(info) for info in by_size]
    runs = [
        (first, stop)
        for first in range(len(sizes))
        for stop in range(first + 2, min(first + MAX_SOURCES, len(sizes)) + 1)
        if sum(sizes[first:stop]) <= 1
    ]
    first, stop = max(runs, key=lambda run: sum(sizes[run[0] : run[1]]) / sizes[run[1] - 1])
    return by_size[first:stop]


def _fullness(info: SegmentInfo) -> float:
    return max(info.live / MAX_IMAGES, info.postings * info.live / info.images / MAX_POSTINGS)
