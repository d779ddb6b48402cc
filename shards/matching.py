"""The Hamming filter: finds the postings whose codes are near a query's.

A *probe* is one query feature with one of its words.
"""

import numpy as np
from numpy.typing import NDArray

from packshot.shards.intrinsics import distance_at, lowest_bit, near_8, near_64, prefetch, uint32_at
from packshot.vision.jit import kernel

# The columns of an array of matches.
POSTING = 0  # its position in the segment
TAG = 1
PROBE = 2  # probe << DISTANCE_BITS | Hamming distance
EARLIER = 3  # left for the scoring: one more than the row of the same image's previous match, or 0
COLUMNS = 4
DISTANCE_BITS = 7
DISTANCE_MASK = (1 << DISTANCE_BITS) - 1

BLOCK = 64  # codes that are compared at once
CACHE_LINE = 64  # bytes
# The scan waits for memory, not for arithmetic, so it asks for everything well before it needs it.
BLOCKS_AHEAD = 24  # across the ends of lists, which are too short for the processor's own prefetching
TAGS_BEHIND = 64  # a match's tag is asked for at once, and read this many matches later

# The columns of an array of runs. A run is the piece of one probe's list that lies in one part.
_CODES, _TAGS, _FIRST, _SIZE, _PROBE = range(5)  # two addresses, and a position in the segment


@kernel
def _find_runs(
    starts: NDArray[np.uint32], stops: NDArray[np.uint32], addresses: NDArray[np.int64], part_bits: int
) -> NDArray[np.int64]:
    count = 0
    for probe in range(len(starts)):
        count += (stops[probe] >> part_bits) - (starts[probe] >> part_bits) + 1
    runs = np.empty((count, 5), np.int64)
    count = 0
    for probe in range(len(starts)):
        position = np.int64(starts[probe])
        while position < stops[probe]:
            part, offset = position >> part_bits, position & ((1 << part_bits) - 1)
            runs[count, _CODES] = addresses[part, 0] + 8 * offset
            runs[count, _TAGS] = addresses[part, 1] + 4 * offset
            runs[count, _FIRST] = position
            runs[count, _SIZE] = min(stops[probe] - position, (1 << part_bits) - offset)
            runs[count, _PROBE] = probe
            position += runs[count, _SIZE]
            count += 1
    return runs[:count]


@kernel
def find_matches(
    starts: NDArray[np.uint32],
    stops: NDArray[np.uint32],
    codes: NDArray[np.uint64],
    max_distance: int,
    addresses: NDArray[np.int64],
    part_bits: int,
    matches: NDArray[np.uint32],
) -> int:
    """Compares each probe's code with its postings, `starts[probe]` to `stops[probe]`.

    Fills `matches` in the order of probes and then postings. Returns how many, or -1 if they do not fit.
    """
    runs, count = _find_runs(starts, stops, addresses, part_bits), 0
    waiting_tags = np.empty(TAGS_BEHIND, np.int64)  # a ring of addresses
    next_run, ahead, ahead_end, due = 0, 0, 0, BLOCKS_AHEAD
    for run in range(len(runs)):
        code_address, tag_address = runs[run, _CODES], runs[run, _TAGS]
        position, size, probe = runs[run, _FIRST], runs[run, _SIZE], runs[run, _PROBE]
        code = codes[probe]
        for first in range(0, size, BLOCK):
            for _ in range(due):
                if ahead >= ahead_end and next_run < len(runs):
                    ahead = runs[next_run, _CODES]
                    ahead_end = ahead + 8 * runs[next_run, _SIZE]
                    next_run += 1
                _prefetch_block(ahead, ahead_end)
                ahead += 8 * BLOCK
            due = 1
            if count + BLOCK > len(matches):
                return -1
            near = _near_codes(code_address + 8 * first, size - first, code, max_distance)
            while near:
                i = first + lowest_bit(near)
                near &= near - 1
                matches[count, POSTING] = position + i
                matches[count, PROBE] = probe << DISTANCE_BITS | distance_at(code_address + 8 * i, code)
                prefetch(tag_address + 4 * i)
                if count >= TAGS_BEHIND:
                    matches[count - TAGS_BEHIND, TAG] = uint32_at(waiting_tags[count % TAGS_BEHIND])
                waiting_tags[count % TAGS_BEHIND] = tag_address + 4 * i
                count += 1
    for row in range(max(count - TAGS_BEHIND, 0), count):
        matches[row, TAG] = uint32_at(waiting_tags[row % TAGS_BEHIND])
    return count


@kernel
def _prefetch_block(address: int, end: int) -> None:
    if end - address > 8 * BLOCK:
        for line in range(8 * BLOCK // CACHE_LINE):
            prefetch(address + CACHE_LINE * line)
    else:  # a run's last block, which may straddle one line more
        for line in range(8 * BLOCK // CACHE_LINE + 1):
            prefetch(min(address + CACHE_LINE * line, end - 1))


@kernel
def _near_codes(address: int, left: int, code: np.uint64, max_distance: int) -> int:
    """A mask of the near ones among the next BLOCK codes, or among the `left` that remain."""
    if left >= BLOCK:
        return near_64(address, code, max_distance)
    near, last = 0, (left - 1) & ~7
    for first in range(0, BLOCK, 8):  # repeating the last eight costs less than a mispredicted branch
        near |= near_8(address + 8 * min(first, last), code, max_distance) << first
    return near & ((1 << left) - 1)
