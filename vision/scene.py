"""Looking at one part of a picture straight on."""

import math

import cv2
import numpy as np

from packshot.vision.geometry import Matrix, transform
from packshot.vision.resize import Pixels, Size, rescaling, resize, size_of

_MOST_HALVINGS = 5


class Scene:
    """A picture with its halvings, so that a warp never skips pixels.

    `pixels` may be a reduced copy: coordinates are always those of the picture at `size`.
    """

    def __init__(self, pixels: Pixels, size: Size) -> None:
        self.size = size
        self._levels = [pixels]

    def warp(self, matrix: Matrix, size: Size, margin: int = 0) -> Pixels:
        """What lies under a rectangle of `size` that `matrix` places here, and `margin` px around it."""
        (x, y), (a, c), (b, d) = transform(matrix, np.array(size) / 2 + [(0, 0), (1, 0), (0, 1)])
        area = abs((a - x) * (d - y) - (b - x) * (c - y)) * (self._levels[0].shape[1] / self.size[0]) ** 2
        pixels = self._halved(min(max(math.floor(0.5 * math.log2(area + 1e-9) + 0.25), 0), _MOST_HALVINGS))
        warped = cv2.warpPerspective(
            pixels,
            rescaling(self.size, size_of(pixels)) @ matrix @ shift(-margin, -margin),
            (size[0] + 2 * margin, size[1] + 2 * margin),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(warped, np.uint8)

    def _halved(self, times: int) -> Pixels:
        while len(self._levels) <= times:
            width, height = size_of(self._levels[-1])
            self._levels.append(resize(self._levels[-1], (-(-width // 2), -(-height // 2))))
        return self._levels[times]


def shift(x: float, y: float) -> Matrix:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)
