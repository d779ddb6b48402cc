"""Colour words: the layout of colours around a keypoint (Pandey et al., section 2.2)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from packshot.vision.centres import Centres
from packshot.vision.jit import kernel
from packshot.vision.resize import Pixels

Floats = NDArray[np.float32]

DIAGONAL = 1.5  # of the mask, in keypoint sizes; at 1, the finest keypoints see hardly more than a pixel
BINS = 4  # for each of R, G and B
LENGTH = 4 * 3 * BINS
FULL = 127  # what one channel's bins add up to, so that int8 holds a centre
MAX_WORDS = 1 << 16


def _mask(steps: int = 6) -> Floats:
    """(4, samples, 2): an even spread over each triangle, along and across the keypoint's direction.

    The square's corners lie at 1 on both axes. Its triangles go clockwise from the corner ahead.
    """
    grid = [complex(i + 0.5, j + 0.5) / steps for i in range(steps) for j in range(steps - i - i % 2)]
    points = np.outer([1, 1j, -1, -1j], grid)
    return np.dstack([points.real, points.imag]).astype(np.float32)


_MASK = _mask()


def colour_histograms(pixels: Pixels, keypoints: Floats) -> Floats:
    """(n, LENGTH): the four triangles' RGB histograms, joined. Beyond the picture its edge repeats."""
    # One layout and one writeability, so that the kernel is compiled once.
    return _histograms(np.array(pixels, order="C"), np.array(keypoints, order="C"), _MASK)


@kernel
def _histograms(pixels: Pixels, keypoints: Floats, mask: Floats) -> Floats:
    height, width, _ = pixels.shape
    histograms = np.zeros((len(keypoints), 4, 3, BINS), np.float32)
    share = np.float32(FULL / mask.shape[1])
    for i in range(len(keypoints)):
        x, y, reach, angle = keypoints[i, 0], keypoints[i, 1], keypoints[i, 2] * DIAGONAL / 2, keypoints[i, 3]
        cos, sin = reach * math.cos(angle), reach * math.sin(angle)
        for triangle in range(4):
            for sample in range(mask.shape[1]):
                along, across = mask[triangle, sample, 0], mask[triangle, sample, 1]
                column = min(max(int(x + cos * along - sin * across + 0.5), 0), width - 1)
                row = min(max(int(y + sin * along + cos * across + 0.5), 0), height - 1)
                for channel in range(3):
                    histograms[i, triangle, channel, pixels[row, column, channel] * BINS // 256] += share
    return histograms.reshape(len(keypoints), LENGTH)


@dataclass(frozen=True)
class ColourVocabulary:
    centres: NDArray[np.int8]  # (LENGTH, words)

    @property
    def words(self) -> int:
        return int(self.centres.shape[1])

    def encode(self, pixels: Pixels, keypoints: Floats) -> NDArray[np.uint16]:
        """(n,): each keypoint's nearest colour word."""
        return self._searchable.nearest(colour_histograms(pixels, keypoints), 1)[:, 0].astype(np.uint16)

    @cached_property
    def _searchable(self) -> Centres:
        return Centres(self.centres[None])
