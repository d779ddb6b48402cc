"""From matches to scores. `image_score` is the formula; the rest finds the images that are worth it.

Every sum runs over one image's matches in an order that no layout changes, and without fast maths, so
a score is the same to the last bit in any segment and any shard.
"""

import math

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
# What an image's sum is multiplied by, for each number of features.
NORMALISER = 1 / np.sqrt(np.maximum(np.arange(MAX_FEATURES + 1), FEW_FEATURES))

# The rows of the scratch space in which one image's matches are gathered.
WHOLE_ROWS, REAL_ROWS = 5, 4


@kernel
def image_score(
    worth: NDArray[np.float64],
    features: NDArray[np.int64],
    postings: NDArray[np.int64],
    turns: NDArray[np.int64],
    sums: NDArray[np.float64],
) -> float:
    """One image's score before its NORMALISER. The scan relies on it not exceeding the sum of `worth`.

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
    return best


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
    weights: NDArray[np.float32],
    probe_features: NDArray[np.int64],
    probe_angles: NDArray[np.uint8],
    totals: NDArray[np.float32],
    latest: NDArray[np.uint32],
    products: NDArray[np.int64],
    feature_counts: NDArray[np.uint16],
    excluded: NDArray[np.bool_],
    leaders: NDArray[np.int64],
    leading_scores: NDArray[np.float64],
    whole: NDArray[np.int64],
    real: NDArray[np.float64],
    slots: NDArray[np.int64],
    scores: NDArray[np.float64],
) -> int:
    """Scores a tallied segment's images, but only those that can equal the last of the leading products.

    `leaders` and `leading_scores`, best first, carry over from segment to segment. Fills `slots` and
    `scores` with the images that were at least level with the last leader, and returns how many.
    The scratch rows of `whole` and `real` are as long as the matches, the query and MAX_FEATURES.
    """
    features, postings, turns, positions, first_match = whole[0], whole[1], whole[2], whole[3], whole[4]
    worth, sums = real[0], real[1:]
    found, bar = 0, leading_scores[-1] / ROUNDING_MARGIN
    for slot in range(len(totals)):
        normaliser = NORMALISER[feature_counts[slot]]
        if totals[slot] * normaliser < bar or latest[slot] == 0 or excluded[slot]:
            continue
        count, row = 0, np.int64(latest[slot]) - 1
        while row >= 0:
            probe, position = matches[row, PROBE] >> DISTANCE_BITS, matches[row, POSTING]
            worth[count] = np.float64(weights[probe]) * CLOSENESS[matches[row, PROBE] & DISTANCE_MASK]
            features[count] = probe_features[probe]
            turns[count] = (np.int64(probe_angles[probe]) - (matches[row, TAG] & ANGLE_MASK)) & ANGLE_MASK
            # Name a posting by its first match. Matches come word by word, and an image's postings of
            # one word are neighbours, so the low bits of their positions tell them apart.
            first = first_match[position % MAX_FEATURES]
            if not (0 <= first < count and positions[first] == position):  # left over from earlier
                first = first_match[position % MAX_FEATURES] = count
            positions[count], postings[count] = position, first
            count, row = count + 1, np.int64(matches[row, EARLIER]) - 1
        score = image_score(worth[:count], features, postings, turns, sums) * normaliser
        if score >= leading_scores[-1]:
            slots[found], scores[found] = slot, score
            found += 1
            _promote(leaders, leading_scores, products[slot], score)
            bar = leading_scores[-1] / ROUNDING_MARGIN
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
