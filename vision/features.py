"""Local features of a picture: choose the blobs that matter, and describe them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.descriptors import LENGTH, describe
from packshot.vision.jit import brief_kernel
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
    merit = _merit(blobs, steps, TILES / max(pixels.shape), _falling(blobs[:, 3]))
    chosen = _falling(merit)[: round(limit * BLOBS_PER_FEATURE)]
    keypoints, descriptors = [], []
    for octave in octaves:
        found, described = describe(octave.levels, blobs[chosen[steps[chosen] == octave.step]])
        keypoints.append(found * np.array([octave.step, octave.step, 2 * octave.step, 1], np.float32))
        descriptors.append(described)
    return Features(np.concatenate(keypoints)[:limit], np.concatenate(descriptors)[:limit])


def _falling(values: NDArray[np.float32]) -> NDArray[np.int64]:
    """The stable order of positive values, largest first. One plain sort is several times quicker."""
    return np.sort(np.arange(len(values)) - (values.view(np.int32).astype(np.int64) << 32)) & 0xFFFFFFFF


@brief_kernel
def _merit(
    blobs: NDArray[np.float32], steps: NDArray[np.int64], per_pixel: float, strongest_first: NDArray[np.int64]
) -> NDArray[np.float32]:
    merit, stronger = np.empty(len(blobs), np.float32), np.zeros((TILES, TILES), np.int64)
    for i in strongest_first:
        column, row = int(blobs[i, 0] * steps[i] * per_pixel), int(blobs[i, 1] * steps[i] * per_pixel)
        merit[i] = blobs[i, 3] / (stronger[row, column] + 2) ** CROWDING
        stronger[row, column] += 1
    return merit
