"""Copies of something within one photo, as on a shelf. They share its light and its angle."""

import math

import cv2
import numpy as np

from packshot.vision.geometry import Matrix, Points
from packshot.vision.resize import Size, scaled_size
from packshot.vision.scene import Scene, shift

PATTERN_AREA = 700  # px at which the thing is compared: its layout, without its detail
GROWTHS = (0.8, 1.0, 1.25)  # copies are nearer or farther
LEAST_CORRELATION = 0.55
MOST_COPIES = 60  # at each size
LARGEST_SCENE = 1_500_000  # px after scaling; only a speck would need more


def find_copies(scene: Scene, outline: Points) -> list[tuple[Matrix, float]]:
    """Maps that move the outline onto each likely copy, with the correlation there, best first."""
    low, high = outline.min(axis=0).clip(0, scene.size), outline.max(axis=0).clip(0, scene.size)
    extent = high - low
    scale = math.sqrt(PATTERN_AREA / max(extent.prod(), 1))
    if extent.min() * scale < 4 or math.prod(scene.size) * scale**2 > LARGEST_SCENE:
        return []
    width, height = np.rint(extent * scale).astype(int).tolist()
    pattern = scene.warp(shift(*low) @ _zoom(1 / scale), (width, height))
    copies = []
    for growth in GROWTHS:
        size = scaled_size(scene.size, scale / growth)
        if size[0] < width or size[1] < height:
            continue
        fit = cv2.matchTemplate(scene.warp(_zoom(growth / scale), size), pattern, cv2.TM_CCOEFF_NORMED)
        for x, y in _peaks(np.asarray(fit, np.float32), (width, height)):
            move = _zoom(growth) @ shift(x / scale, y / scale) @ shift(*-low)
            copies.append((move, float(fit[y, x])))
    return sorted(copies, key=lambda copy: -copy[1])


def _peaks(fit: np.typing.NDArray[np.float32], apart: Size) -> list[list[int]]:
    highest = cv2.dilate(fit, np.ones((apart[1] | 1, apart[0] | 1), np.uint8))
    rows, columns = np.nonzero((fit >= highest) & (fit >= LEAST_CORRELATION))
    best = np.argsort(-fit[rows, columns], kind="stable")[:MOST_COPIES]
    places: list[list[int]] = np.column_stack([columns, rows])[best].tolist()
    return places


def _zoom(factor: float) -> Matrix:
    return np.diag([factor, factor, 1.0])
