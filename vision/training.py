"""Learning a vocabulary from descriptors. Needs faiss, from the `train` extra."""

import faiss
import numpy as np
from numpy.typing import NDArray

from packshot.vision.vocabulary import CODE_BITS, Vocabulary

ITERATIONS = 12


def train_vocabulary(
    descriptors: NDArray[np.float32], branches: int = 256, leaves: int = 256, seed: int = 0
) -> Vocabulary:
    random = np.random.default_rng(seed)
    sample = descriptors[random.permutation(len(descriptors))[:200_000]]
    mean = sample.mean(axis=0)
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, -CODE_BITS:]
    # The rotation spreads the variance evenly, so that every bit of a code says as much.
    projection = axes @ np.linalg.qr(random.standard_normal((CODE_BITS, CODE_BITS)))[0]
    projection *= 127 / np.abs((sample - mean) @ projection).max()
    projection = projection.astype(np.float32)
    points = descriptors @ projection - mean @ projection

    branch_centres = _k_means(points, branches, seed)
    branch_of = faiss.knn(points, branch_centres, 1)[1][:, 0]
    leaf_centres = np.stack([_k_means(points[branch_of == b], leaves, seed) for b in range(branches)])
    return Vocabulary(mean, projection, _as_columns(branch_centres), _as_columns(leaf_centres))


def _k_means(points: NDArray[np.float32], count: int, seed: int) -> NDArray[np.float32]:
    means = faiss.Kmeans(points.shape[1], count, niter=ITERATIONS, seed=seed, min_points_per_centroid=1)
    means.train(points)
    return np.asarray(means.centroids, np.float32)


def _as_columns(centres: NDArray[np.float32]) -> NDArray[np.int8]:
    return np.ascontiguousarray(centres.round().clip(-127, 127).astype(np.int8).swapaxes(-1, -2))
