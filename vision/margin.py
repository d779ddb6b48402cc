"""The blank margin around a product in its packshot."""

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.resize import Pixels

TOLERANCE = 14  # levels of JPEG noise and paper texture that still count as blank


def is_backdrop(colour: NDArray[np.float64]) -> bool:
    """White or pale grey as in a studio, or one of the greys that transparency is shown on.

    Any other even border is more often the product's own, as on a book's cover.
    """
    low, high = colour.min(), colour.max()
    return bool(high - low <= 12 and low >= 215) or any(abs(colour - grey).max() <= 1 for grey in (32, 128))


def foreground(pixels: Pixels, backdrop: NDArray[np.float64]) -> NDArray[np.uint8]:
    """(h, w): 255 where a pixel differs from the backdrop."""
    return ~np.asarray(cv2.inRange(pixels, backdrop - TOLERANCE, backdrop + TOLERANCE), np.uint8)


def without_margin(pixels: Pixels) -> Pixels:
    """The product's bounding box, or the whole picture if it has no blank margin."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    backdrop = np.sort(border[::4], axis=0)[len(border) // 8].astype(np.float64)
    if not is_backdrop(backdrop) or np.count_nonzero(foreground(border[None], backdrop)) > 0.4 * len(border):
        return pixels
    x, y, width, height = cv2.boundingRect(foreground(pixels, backdrop))
    return pixels[y : y + height, x : x + width] if min(width, height) >= 8 else pixels
