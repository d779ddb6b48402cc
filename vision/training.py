"""Learning visual and colour vocabularies."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import InvalidArgumentError
from packshot.vision.k_means import Floats, k_means, nearest_centres
from packshot.vision.vocabulary import CODE_BITS, Vocabulary

FLAT_WORDS = 256  # so few need no tree
FEWEST_LEAVES = 8  # of a branch, so that it alone can give a query feature all its words


def train_vocabulary(
    descriptors: Floats, words: int, dimensions: int = CODE_BITS, *, even: bool = False, seed: int = 0
) -> Vocabulary:
    """Exactly `words` words, in the first `dimensions` principal axes, and without medians.

    A branch gets leaves in proportion to its descriptors. `even` gives all the same number instead, which
    makes the smallest file but needs a square number of words and descriptors in plenty.
    """
    _check_enough(descriptors, words, "visual")
    mean, projection = _principal_axes(descriptors, dimensions, seed)
    points = descriptors @ projection - mean @ projection
    branches = k_means(points, 1 if words <= FLAT_WORDS else math.isqrt(words), seed)
    members = np.bincount(nearest_centres(points, branches), minlength=len(branches))
    branches = branches[members >= min(FEWEST_LEAVES, words)]
    branch_of = nearest_centres(points, branches)
    members = np.bincount(branch_of, minlength=len(branches))
    counts = np.full(len(branches), words // len(branches), np.int32) if even else _shares(words, members)
    leaves = np.zeros((len(branches), counts.max(), dimensions), np.float32)
    for branch, count in enumerate(counts.tolist()):
        leaves[branch, :count] = k_means(points[branch_of == branch], count, seed)
    return Vocabulary(mean, projection, _as_columns(branches), _as_columns(leaves), None if even else counts)


def with_medians(vocabulary: Vocabulary, descriptors: Floats) -> Vocabulary:
    """Hamming embedding: each bit of a word's code splits the word's own descriptors in half."""
    points = vocabulary.project(descriptors)
    words = vocabulary.nearest_words(points)[:, 0]
    order = words.argsort(kind="stable")
    used, starts = np.unique(words[order], return_index=True)
    medians = vocabulary.thresholds.copy()  # a word without descriptors keeps its centre
    for word, rows in zip(used, np.split(order, starts[1:]), strict=True):
        medians[word] = np.median(points[rows, :CODE_BITS], axis=0).round().clip(-127, 127)
    return replace(vocabulary, medians=medians)


def train_colours(histograms: Floats, words: int, seed: int = 0) -> NDArray[np.int8]:
    """The colour words' centres, one a column."""
    _check_enough(histograms, words, "colour")
    return _as_columns(k_means(histograms, words, seed))


def _check_enough(samples: Floats, words: int, kind: str) -> None:
    if len(samples) < max(words, 2):
        raise InvalidArgumentError(
            f"the images have {len(samples):,} features, too few for {words:,} {kind} words: "
            "give more images, or ask for fewer words"
        )


def _principal_axes(descriptors: Floats, dimensions: int, seed: int) -> tuple[Floats, Floats]:
    """The mean, and a projection that is orthogonal but for a scale which makes it fill int8."""
    random = np.random.default_rng(seed)
    sample = descriptors[random.permutation(len(descriptors))[:200_000]]
    mean = sample.mean(axis=0)
    axes = np.linalg.eigh(np.cov(sample.T))[1]
    # The rotation spreads the variance evenly, so that every bit of a code says as much.
    coded = axes[:, -CODE_BITS:] @ np.linalg.qr(random.standard_normal((CODE_BITS, CODE_BITS)))[0]
    projection = np.hstack([coded, axes[:, -dimensions:-CODE_BITS]])
    projection *= 127 / max(np.abs((sample - mean) @ projection).max(), 1e-3)
    return mean, projection.astype(np.float32)


def _shares(words: int, members: NDArray[np.int64]) -> NDArray[np.int32]:
    """Numbers that add up to `words`: each at least FEWEST_LEAVES, and at most the branch's members."""
    least = min(FEWEST_LEAVES, words)
    spare = np.cumsum([0, *(members - least)])
    return np.asarray(least + np.diff(spare * (words - least * len(members)) // max(spare[-1], 1)), np.int32)


def _as_columns(centres: Floats) -> NDArray[np.int8]:
    return np.ascontiguousarray(centres.round().clip(-127, 127).astype(np.int8).swapaxes(-1, -2))
