"""Local features of a picture: choose the blobs that matter, and describe them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.descriptors import LENGTH, describe
from packshot.vision.keypoints import find_blobs
from packshot.vision.resize import Pixels

# A blob ranks lower for each stronger one in its tile, so that a faint product beside loud clutter is seen.
CROWDING = 0.3
TILES = 8  # along the longest side
BLOBS_PER_FEATURE = 0.85  # some blobs have two directions


@dataclass(frozen=True)
class Features:
    keypoints: NDArray[np.float32]  # (n, 4), as in CodedFeatures; size is twice the blob's sigma
    descriptors: NDArray[np.float32]  # (n, 128), of unit length


def extract_features(pixels: Pixels, limit: int) -> Features:
    """At most `limit` features, the coarsest first."""
    octaves = find_blobs(np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8))[::-1]
    if not octaves:
        return Features(np.empty((0, 4), np.float32), np.empty((0, LENGTH), np.float32))
    blobs = np.concatenate([octave.blobs for octave in octaves])
    steps = np.repeat([octave.step for octave in octaves], [len(octave.blobs) for octave in octaves])
    merit = _merit(blobs[:, :2] * (steps * (TILES / max(pixels.shape)))[:, None], blobs[:, 3])
    chosen = np.argsort(-merit, kind="stable")[: round(limit * BLOBS_PER_FEATURE)]
    keypoints, descriptors = [], []
    for octave in octaves:
        found, described = describe(octave.levels, blobs[chosen[steps[chosen] == octave.step]])
        keypoints.append(found * np.array([octave.step, octave.step, 2 * octave.step, 1], np.float32))
        descriptors.append(described)
    return Features(np.concatenate(keypoints)[:limit], np.concatenate(descriptors)[:limit])


def _merit(places: NDArray[np.float64], strength: NDArray[np.float32]) -> NDArray[np.float64]:
    """`places` (n, 2) is in tiles."""
    column, row = places.astype(np.int64).T
    tile = row * TILES + column
    order = np.argsort(tile * 1000.0 - strength, kind="stable")  # by tile, then strongest first
    stronger = np.empty(len(order))
    stronger[order] = np.arange(len(order)) - np.searchsorted(tile[order], tile[order])
    return np.asarray(strength / (stronger + 2) ** CROWDING)
