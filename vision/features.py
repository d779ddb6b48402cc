"""Local features of a picture: choose the blobs that matter, and describe them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.descriptors import LENGTH, describe
from packshot.vision.keypoints import find_blobs
import os

# Large blobs survive distance and blur, so they rank higher than their strength says.
SIZE_PREFERENCE = float(os.environ.get("SIZEP", 0.5))
# A blob ranks lower for each stronger one in its tile, so that a faint product beside loud clutter is seen.
CROWDING = float(os.environ.get("CROWD", 0.5))
TILES = 8


@dataclass(frozen=True)
class Features:
    keypoints: NDArray[np.float32]  # (n, 4), as in CodedFeatures; size is twice the blob's sigma
    descriptors: NDArray[np.float32]  # (n, 128), of unit length


def extract_features(pixels: NDArray[np.uint8], limit: int) -> Features:
    """At most `limit` features of (h, w, 3) RGB pixels, the most telling first."""
    octaves = find_blobs(np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)))
    if not octaves:
        return Features(np.empty((0, 4), np.float32), np.empty((0, LENGTH), np.float32))
    blobs = np.concatenate([octave.blobs * np.float32([octave.step] * 3 + [1]) for octave in octaves])
    rank = np.empty(len(blobs), np.int64)
    rank[np.argsort(-_merit(blobs, max(pixels.shape)), kind="stable")] = np.arange(len(blobs))
    parts = []
    start = 0
    for octave in octaves[::1]:
        ranks = rank[start : start + len(octave.blobs)]
        start += len(ranks)
        keypoints, descriptors = describe(octave.levels, octave.blobs[ranks < limit * 0.8])
        keypoints[:, :3] *= np.float32([octave.step, octave.step, 2 * octave.step])
        parts.append((keypoints, descriptors))
    return Features(*(np.concatenate(column)[-limit:] for column in zip(*parts, strict=True)))


def _merit(blobs: NDArray[np.float32], side: int) -> NDArray[np.float64]:
    merit = blobs[:, 3] * blobs[:, 2].astype(np.float64) ** SIZE_PREFERENCE
    column, row = (blobs[:, :2] * (TILES / side)).astype(np.int64).T
    tile = row * TILES + column
    order = np.lexsort((-merit, tile))
    stronger = np.arange(len(order)) - np.searchsorted(tile[order], tile[order])
    merit[order] /= (stronger + 2) ** CROWDING
    return merit
