"""Blobs in a Gaussian scale space: where a picture is worth describing."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.jit import fast_kernel

STEPS = 3  # scales searched in each octave
# SIFT doubles the picture and starts at 1.6. Starting finer on the picture as it is sees nearly as much.
FIRST_SIGMA = 1.0
CAMERA_SIGMA = 0.5  # the blur that a picture already has
SMALLEST_OCTAVE = 16  # px
BORDER = 3  # px of each octave that hold no blob
FAINTEST = 1.0  # grey levels; weaker blobs are sensor noise

_SIGMAS = [FIRST_SIGMA * 2 ** (level / STEPS) for level in range(STEPS + 2)]
_BLURS = [
    cv2.getGaussianKernel(2 * math.ceil(2.5 * sigma) + 1, sigma, cv2.CV_32F)
    for sigma in np.sqrt(np.diff(np.square([CAMERA_SIGMA, *_SIGMAS])))
]
_NORMS = np.array(_SIGMAS, np.float32) ** 4  # make the Hessian's determinant independent of scale


@dataclass(frozen=True)
class Octave:
    levels: NDArray[np.float32]  # (STEPS + 2, h, w): ever more blurred
    blobs: NDArray[np.float32]  # (n, 4): x, y and sigma in this octave's pixels, and strength
    step: int  # picture pixels for one of this octave


def find_blobs(grey: NDArray[np.uint8]) -> list[Octave]:
    """Maxima of the Hessian's determinant over position and scale, octave by octave."""
    octaves: list[Octave] = []
    base = cv2.sepFilter2D(grey, cv2.CV_32F, _BLURS[0], _BLURS[0])
    while min(base.shape) >= SMALLEST_OCTAVE:
        levels = np.empty((STEPS + 2, *base.shape), np.float32)
        levels[0] = base
        for level in range(1, STEPS + 2):
            cv2.sepFilter2D(levels[level - 1], -1, _BLURS[level], _BLURS[level], dst=levels[level])
        octaves.append(Octave(levels, hessian_peaks(levels, _NORMS), 2 ** len(octaves)))
        base = levels[STEPS, ::2, ::2]
    return octaves


@fast_kernel
def hessian_peaks(levels: NDArray[np.float32], norms: NDArray[np.float32]) -> NDArray[np.float32]:
    """Rows of x, y, sigma and strength. Works down the picture three rows at a time, to stay in cache."""
    count, height, width = levels.shape
    response = np.zeros((3, count, width), np.float32)  # row y lies at y % 3
    highest = np.empty((count, width), np.float32)  # of the three rows
    is_peak = np.zeros(width, np.uint8)
    peaks = np.empty((height * width // 8, 4), np.float32)
    found = 0
    for y in range(BORDER - 2, height - BORDER):
        above, here, below = response[(y - 1) % 3], response[y % 3], response[(y + 1) % 3]
        for level in range(count):
            _hessian_row(levels[level], y + 1, norms[level], below[level])
            for x in range(width):
                highest[level, x] = max(above[level, x], here[level, x], below[level, x])
        if y < BORDER:
            continue
        for level in range(1, count - 1):
            if not _mark_peaks(here[level], highest[level - 1], highest[level], highest[level + 1], is_peak):
                continue
            for x in range(BORDER, width - BORDER):
                if is_peak[x] and found < len(peaks):
                    value = here[level, x]
                    peaks[found, 0] = x + parabola_peak(here[level, x - 1], value, here[level, x + 1])
                    peaks[found, 1] = y + parabola_peak(above[level, x], value, below[level, x])
                    scale = level + parabola_peak(here[level - 1, x], value, here[level + 1, x])
                    peaks[found, 2] = FIRST_SIGMA * 2 ** (scale / STEPS)
                    peaks[found, 3] = math.sqrt(value)
                    found += 1
    return peaks[:found].copy()


@fast_kernel
def _hessian_row(level: NDArray[np.float32], y: int, norm: float, out: NDArray[np.float32]) -> None:
    above, here, below = level[y - 1], level[y], level[y + 1]
    for x in range(len(out) - 2):  # indices that cannot be negative let the loop vectorise
        twice = here[x + 1] + here[x + 1]
        xx = here[x] + here[x + 2] - twice
        yy = above[x + 1] + below[x + 1] - twice
        xy = (above[x] + below[x + 2] - above[x + 2] - below[x]) * np.float32(0.25)
        out[x + 1] = (xx * yy - xy * xy) * norm


@fast_kernel
def _mark_peaks(
    row: NDArray[np.float32],
    finer: NDArray[np.float32],
    same: NDArray[np.float32],
    coarser: NDArray[np.float32],
    is_peak: NDArray[np.uint8],
) -> int:
    marked = 0
    for x in range(len(row) - 2):
        rival = max(finer[x], finer[x + 1], finer[x + 2], coarser[x], coarser[x + 1], coarser[x + 2])
        rival = max(rival, same[x], same[x + 1], same[x + 2], np.float32(FAINTEST**2))
        is_peak[x + 1] = row[x + 1] >= rival
        marked |= is_peak[x + 1]
    return marked


@fast_kernel
def parabola_peak(before: float, peak: float, after: float) -> float:
    """Where the parabola through three samples peaks, -0.5 to 0.5 from the middle one."""
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-6)
