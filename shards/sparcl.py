"""The cascaded index of Pandey et al., "Cascaded Sparse Color-Localized Matching", over one shard.

Its first level is the inverted file's directory of visual words, and its second the colour word that each
posting carries. So only the (visual word, colour word) pairs that occur take any room.
"""

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import InvalidArgumentError
from packshot.shards.interface import ColourQuery, Retrieval
from packshot.shards.intrinsics import uint16_at, uint32_at
from packshot.shards.ranking import Scores, check_wanted, retrieval
from packshot.shards.records import check_features, histogram_norm
from packshot.shards.segment import ANGLE_BITS
from packshot.shards.snapshot import Snapshot
from packshot.vision.jit import kernel


def scan_colours(snapshot: Snapshot, query: ColourQuery, vocabulary: int) -> Retrieval:
    features = query.features
    check_features(features, vocabulary)
    check_wanted(query.products, query.images_per_product)
    if features.words.shape[1] != 1 or (query.cascaded and features.colours is None):
        raise InvalidArgumentError("SparCl needs one visual word and one colour word for each feature")
    words = features.words[:, 0].astype(np.uint32)
    colours = features.colours_or_zeros().copy()
    scored = []
    for live in snapshot.segments:
        table, directory = live.segment.table, live.segment.directory
        parts = live.segment.parts(snapshot.transaction)
        dots, agrees = np.zeros(len(table), np.int64), np.zeros(len(table), np.bool_)
        spans = directory.start_of(words), directory.start_of(words + 1)
        if not look_up(*spans, colours, parts.addresses, parts.bits, dots, agrees):
            raise live.segment.stray_posting()
        slots = np.flatnonzero((agrees if query.cascaded else dots > 0) & ~live.dead)
        scores = bow_cosine(dots[slots], histogram_norm(words), table.norms[slots])
        scored.append(Scores(live, slots, scores, np.zeros_like(slots)))
    return retrieval(snapshot, scored, query.products, query.images_per_product)


@kernel
def look_up(
    starts: NDArray[np.uint32],
    stops: NDArray[np.uint32],
    colours: NDArray[np.uint16],
    addresses: NDArray[np.int64],
    part_bits: int,
    dots: NDArray[np.int64],
    agrees: NDArray[np.bool_],
) -> bool:
    """Equations 1, 3 and 4, given the postings of each query feature's visual word.

    Counts each image's pairs of one visual word into `dots`, and marks in `agrees` the images where such
    a pair also has one colour word. False if a posting names no image.
    """
    for feature in range(len(colours)):
        for posting in range(np.int64(starts[feature]), np.int64(stops[feature])):
            part, offset = posting >> part_bits, posting & ((1 << part_bits) - 1)
            slot = uint32_at(addresses[part, 1] + 4 * offset) >> ANGLE_BITS
            if slot >= len(dots):
                return False
            dots[slot] += 1
            if uint16_at(addresses[part, 2] + 2 * offset) == colours[feature]:
                agrees[slot] = True
    return True


def bow_cosine(
    dots: NDArray[np.int64], query_norm: float, image_norms: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The re-ranking: the cosine of two word histograms."""
    return dots / (query_norm * image_norms)
