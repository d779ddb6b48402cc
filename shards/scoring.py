"""From matches to scores. `image_score` is the formula; the rest finds the images that are worth it.

Every sum runs over one image's matches in an order that no layout changes, and without fast maths, so
a score is the same to the last bit in any segment and any shard.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from packshot.shards.matching import DISTANCE_BITS, DISTANCE_MASK, EARLIER, POSTING, PROBE, TAG
from packshot.shards.records import MAX_FEATURES, STEPS_PER_TURN
from packshot.shards.segment import ANGLE_BITS, ANGLE_MASK
from packshot.vision.jit import kernel

SIGMA = 16.0  # of the Hamming kernel, in bits
ANGLE_BINS = 12
FEW_FEATURES = 100  # an image with fewer gains nothing by it, or one chance match would put it on top
ROUNDING_MARGIN = 1.001  # bounds are summed in single precision

# What a match at each Hamming distance is worth.
CLOSENESS = np.array([math.exp(-((distance / SIGMA) ** 2)) for distance in range(65)], np.float32)


class Probes(NamedTuple):
    """The query's (feature, word) pairs, sorted by word."""

    words: NDArray[np.uint32]
    codes: NDArray[np.uint64]
    weights: NDArray[np.float32]
    features: NDArray[np.int64]  # which of the query's features
    angles: NDArray[np.uint8]  # in steps of a turn


@kernel
def image_score(
    worth: NDArray[np.float64],
    features: NDArray[np.int64],
    postings: NDArray[np.int64],
    turns: NDArray[np.int64],
    feature_count: int,
    sums: NDArray[np.float64],
) -> float:
    """The score of one image with `feature_count` features. It must not exceed `score_bound`.

    Match i joins query feature `features[i]` with the image's `postings[i]`, at an angle of `turns[i]`
    steps. `sums` is scratch space of three rows.
    """
    of_feature, of_posting, votes = sums[0], sums[1], sums[2]
    for i in range(len(worth)):
        of_feature[features[i]] = of_posting[postings[i]] = 0.0
    for i in range(len(worth)):
        of_feature[features[i]] += worth[i]
        of_posting[postings[i]] += worth[i]
    for b in range(ANGLE_BINS):
        votes[b] = 0.0
    for i in range(len(worth)):
        w = worth[i]
        damped = w * math.sqrt(w / of_feature[features[i]]) * math.sqrt(w / of_posting[postings[i]])
        votes[turns[i] * ANGLE_BINS // STEPS_PER_TURN] += damped
    best = 0.0
    for b in range(ANGLE_BINS):
        best = max(best, votes[b] + votes[(b + 1) % ANGLE_BINS])
    return score_bound(best, feature_count)


@kernel
def score_bound(total_worth: float, feature_count: int) -> float:
    """The score of an image whose matches lose nothing to bursts or to the vote."""
    return total_worth / math.sqrt(max(feature_count, FEW_FEATURES))


@kernel
def tally_matches(
    matches: NDArray[np.uint32],
    weights: NDArray[np.float32],
    totals: NDArray[np.float32],
    latest: NDArray[np.uint32],
) -> bool:
    """Sums each slot's matches into `totals`, and chains them from `latest`. False if one names no slot."""
    for slot in range(len(totals)):
        totals[slot] = 0.0
        latest[slot] = 0
    for row in range(len(matches)):
        slot, probe = matches[row, TAG] >> ANGLE_BITS, matches[row, PROBE]
        if slot >= len(totals):
            return False
        totals[slot] += weights[probe >> DISTANCE_BITS] * CLOSENESS[probe & DISTANCE_MASK]
        matches[row, EARLIER] = latest[slot]
        latest[slot] = row + 1
    return True


@kernel
def score_contenders(
    matches: NDArray[np.uint32],
    probes: Probes,
    totals: NDArray[np.float32],
    latest: NDArray[np.uint32],
    products: NDArray[np.int64],
    feature_counts: NDArray[np.uint16],
    excluded: NDArray[np.bool_],
    leaders: NDArray[np.int64],
    leading_scores: NDArray[np.float64],
    slots: NDArray[np.int64],
    scores: NDArray[np.float64],
) -> int:
    """Scores a tallied segment's images, but only those that can equal the last of the leading products.

    `leaders` and `leading_scores`, best first, carry over from segment to segment. Fills `slots` and
    `scores` with the images that were at least level with the last leader, and returns how many.
    """
    room = max(len(matches), len(probes.words), ANGLE_BINS)  # never touched beyond one image's matches
    worth, sums = np.empty(room, np.float64), np.empty((3, room), np.float64)
    links = np.empty((4, room), np.int64)
    features, postings, turns, positions = links[0], links[1], links[2], links[3]
    first_match = np.zeros(MAX_FEATURES, np.int64)
    found = 0
    for slot in range(len(totals)):
        bound = score_bound(totals[slot] * ROUNDING_MARGIN, feature_counts[slot])
        if bound < leading_scores[-1] or latest[slot] == 0 or excluded[slot]:
            continue
        count, row = 0, np.int64(latest[slot]) - 1
        while row >= 0:
            probe, position = matches[row, PROBE] >> DISTANCE_BITS, matches[row, POSTING]
            worth[count] = np.float64(probes.weights[probe]) * CLOSENESS[matches[row, PROBE] & DISTANCE_MASK]
            features[count] = probes.features[probe]
            turns[count] = (np.int64(probes.angles[probe]) - (matches[row, TAG] & ANGLE_MASK)) & ANGLE_MASK
            # Name a posting by its first match. Matches come word by word, and an image's postings of
            # one word are neighbours, so the low bits of their positions tell them apart.
            first = first_match[position % MAX_FEATURES]
            if first >= count or positions[first] != position:
                first = first_match[position % MAX_FEATURES] = count
            positions[count], postings[count] = position, first
            count, row = count + 1, np.int64(matches[row, EARLIER]) - 1
        score = image_score(worth[:count], features, postings, turns, feature_counts[slot], sums)
        if score >= leading_scores[-1]:
            slots[found], scores[found] = slot, score
            found += 1
            _promote(leaders, leading_scores, products[slot], score)
    return found


@kernel
def _promote(leaders: NDArray[np.int64], scores: NDArray[np.float64], product: int, score: float) -> None:
    """Keeps the best products sorted by their best score, each once."""
    place = 0
    while place < len(leaders) - 1 and leaders[place] != product and scores[place] > 0:
        place += 1
    if score > scores[place]:
        while place > 0 and scores[place - 1] < score:
            leaders[place], scores[place] = leaders[place - 1], scores[place - 1]
            place -= 1
        leaders[place], scores[place] = product, score
