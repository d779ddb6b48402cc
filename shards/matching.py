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
    count = 0
    for probe in range(len(codes)):
        code = codes[probe]
        position, stop = np.int64(starts[probe]), np.int64(stops[probe])
        while position < stop:
            part = position >> part_bits
            end = min(stop, (part + 1) << part_bits)
            code_base = addresses[part, 0] - 8 * (part << part_bits)
            tag_base = addresses[part, 1] - 4 * (part << part_bits)
            while position < end:
                if count + 64 > len(matches):
                    return -1
                address = code_base + 8 * position
                if end - position >= 64:
                    for line in range(8):
                        prefetch(address + 2048 + 64 * line)
                    step, near = 64, near_64(address, code, max_distance)
                else:
                    step = min(end - position, 8)
                    near = near_8(address, code, max_distance) & ((1 << step) - 1)
                while near:
                    posting = position + lowest_bit(near)
                    near &= near - 1
                    matches[count, POSTING] = posting
                    matches[count, TAG] = uint32_at(tag_base + 4 * posting)
                    matches[count, PROBE] = probe << DISTANCE_BITS | distance_at(
                        code_base + 8 * posting, code
                    )
                    count += 1
                position += step
    return count
