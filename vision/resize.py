"""Scaling pictures, and the matching change of coordinates."""

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (height, width, 3) RGB
Size = tuple[int, int]  # width, height


def size_of(pixels: Pixels) -> Size:
    return pixels.shape[1], pixels.shape[0]


def scaled_size(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def resize(pixels: Pixels, size: Size) -> Pixels:
    """Halve by averaging while that is possible, then interpolate: far quicker than one area filter."""
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = _resize(pixels, scaled_size(size_of(pixels), 0.5), cv2.INTER_LINEAR)
    if size_of(pixels) == size:
        return pixels
    return _resize(pixels, size, cv2.INTER_CUBIC if size[0] > pixels.shape[1] else cv2.INTER_LINEAR)


def fit(pixels: Pixels, longest_side: int) -> Pixels:
    return resize(pixels, scaled_size(size_of(pixels), longest_side / max(size_of(pixels))))


def rescaling(source: Size, target: Size) -> NDArray[np.float64]:
    """The (3, 3) map from the pixel centres of a picture to those of a resized copy."""
    x, y = target[0] / source[0], target[1] / source[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def _resize(pixels: Pixels, size: Size, interpolation: int) -> Pixels:
    return np.asarray(cv2.resize(pixels, size, interpolation=interpolation), np.uint8)
