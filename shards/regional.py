"""The equations of Zhang et al., "Product Image Search with Regional Evidences", over one shard.

Each query feature's matches are found once, and added to every region that holds the feature. An image's
sums run in an order that no layout changes, so its score is the same in any segment and any shard.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import InvalidArgumentError
from packshot.shards.interface import RegionalQuery, Retrieval
from packshot.shards.matching import COLUMNS, DISTANCE_BITS, DISTANCE_MASK, PROBE, TAG, find_matches
from packshot.shards.nearest import check_signatures, signature_distances
from packshot.shards.ranking import Scores, check_wanted, retrieval
from packshot.shards.records import check_features, histogram_norm
from packshot.shards.scan import MAX_PROBES
from packshot.shards.snapshot import LiveSegment, Snapshot
from packshot.vision.jit import kernel
from packshot.vision.signatures import BITS
from packshot.vision.vocabulary import CODE_BITS

Floats = NDArray[np.float64]

KAPPA = 22  # bits
SIGMA = 16.0  # bits
MAX_REGIONS = 4096
SUMS_AT_ONCE = 1 << 23  # images times regions: 32 MB
POSTINGS_AT_ONCE = 1 << 20  # so many matches take 16 MB


def regional_similarity(match_sums: NDArray[np.float32], region_norms: Floats, image_norms: Floats) -> Floats:
    """Equation 1, as (images, regions). A norm is the length of a word histogram."""
    return match_sums / np.outer(image_norms, region_norms)


def bow_kernel() -> Floats:
    """Equation 2: what two features of one word are worth, by the Hamming distance of their codes."""
    return np.ones(CODE_BITS + 1)


def hamming_kernel() -> Floats:
    """Equation 3, likewise. The table ends at kappa, since farther codes are worth nothing."""
    return np.exp(-np.square(np.arange(KAPPA + 1) / SIGMA))


def verified(similarity: Floats, distances: NDArray[np.uint8], theta: float) -> Floats:
    """Equation 4, from the Hamming distances between the regions' and the images' signatures."""
    with np.errstate(over="ignore"):
        return similarity * np.exp(-np.square(np.arange(BITS + 1) / theta))[distances]


KERNELS = {"bow": bow_kernel, "hamming": hamming_kernel}


def scan_regions(snapshot: Snapshot, query: RegionalQuery, vocabulary: int) -> Retrieval:
    """An image scores what its best region does."""
    _check(query, vocabulary)
    nearest_words = query.features.words[:, 0]
    # An empty region has no matches either: any norm gives it a score of 0.
    region_norms = np.array([max(histogram_norm(nearest_words[held]), 1) for held in query.inside.T])
    scored = []
    for live in snapshot.segments:
        table, block = live.segment.table, max(1, SUMS_AT_ONCE // len(region_norms))
        for first in range(0, len(table), block):
            sums = _match_sums(snapshot, live, query, first, min(block, len(table) - first))
            slots = first + np.flatnonzero(sums.any(axis=1) & ~live.dead[first : first + block])
            similarity = regional_similarity(sums[slots - first], region_norms, table.norms[slots])
            if query.signatures is not None:
                distances = signature_distances(table.signatures[slots], query.signatures)
                similarity = verified(similarity, distances, query.theta)
            scored.append(Scores(live, slots, similarity.max(axis=1), similarity.argmax(axis=1)))
    return retrieval(snapshot, scored, query.products, query.images_per_product)


def _match_sums(
    snapshot: Snapshot, live: LiveSegment, query: RegionalQuery, first: int, images: int
) -> NDArray[np.float32]:
    """(images, regions): the double sum of equation 1, for the slots from `first` on."""
    worth = KERNELS[query.kernel]().astype(np.float32)
    features = np.repeat(np.arange(len(query.inside)), query.features.words.shape[1])
    inside = np.ascontiguousarray(query.inside[features], np.float32)
    words, codes = query.features.words.ravel().astype(np.uint32), query.features.codes.flatten()
    parts, directory = live.segment.parts(snapshot.transaction), live.segment.directory
    starts, stops = directory.start_of(words), directory.start_of(words + 1)
    sums = np.zeros((images, inside.shape[1]), np.float32)
    for some, postings in _in_batches(stops - starts):
        matches = np.empty((postings + 64, COLUMNS), np.uint32)
        count = find_matches(
            starts[some], stops[some], codes[some], len(worth) - 1, parts.addresses, parts.bits, matches
        )
        slots = live.segment.slots_in(matches[:count, TAG])
        _add_matches(slots, matches[:count], worth, inside[some], first, sums)
    return sums


def _in_batches(lengths: NDArray[np.uint32]) -> Iterator[tuple[slice, int]]:
    """Runs of probes whose matches fit in memory, each with its number of postings."""
    _, cuts = np.unique(lengths.cumsum() // POSTINGS_AT_ONCE, return_index=True)
    for start, stop in pairwise([*cuts, len(lengths)]):
        yield slice(start, stop), int(lengths[start:stop].sum())


@kernel
def _add_matches(
    slots: NDArray[np.uint32],
    matches: NDArray[np.uint32],
    worth: NDArray[np.float32],
    inside: NDArray[np.float32],
    first: int,
    sums: NDArray[np.float32],
) -> None:
    for row in range(len(matches)):
        image, probe = np.int64(slots[row]) - first, matches[row, PROBE]
        if 0 <= image < len(sums):
            own, held, value = sums[image], inside[probe >> DISTANCE_BITS], worth[probe & DISTANCE_MASK]
            for region in range(len(own)):
                own[region] += value * held[region]


def _check(query: RegionalQuery, vocabulary: int) -> None:
    check_features(query.features, vocabulary)
    check_wanted(query.products, query.images_per_product)
    inside, words = query.inside, query.features.words
    if inside.dtype != np.bool_ or inside.ndim != 2 or len(inside) != len(words) or not inside.shape[1]:
        raise InvalidArgumentError("inside must be a boolean array of the shape (features, regions)")
    if inside.shape[1] > MAX_REGIONS:
        raise InvalidArgumentError(f"a query has at most {MAX_REGIONS} regions")
    if not words.shape[1] or words.size > MAX_PROBES:
        raise InvalidArgumentError(f"a query has 1 to {MAX_PROBES} words")
    if query.kernel not in KERNELS or not query.theta > 0:
        raise InvalidArgumentError(f"kernel must be one of {', '.join(KERNELS)}, and theta above 0")
    if query.signatures is not None:
        check_signatures(query.signatures, inside.shape[1])
