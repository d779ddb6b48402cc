"""Whether a photo shows a picture's colours in the same places, whatever the light."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.blocks import BLOCK, Blocks, Floats
from packshot.vision.jit import fast_kernel
from packshot.vision.resize import Pixels

CELL = 4  # px that are averaged into one colour
DARK = 30  # levels added before the logarithm, so that the noise in black has no hue
MOST_CAST = 0.35  # chroma that a lamp can add; a warm bulb without white balance gives about this
SATURATIONS = (0.5, 1.5)  # how far a camera can dull or strengthen colours
GREY = 0.15  # chroma at which a cell's hue counts half
HUE_SHARPNESS = 16  # agreement halves at 17 degrees of hue


def cell_chroma(pixels: Pixels, blocks: Blocks | None = None, margin: int = 0) -> Floats:
    """(2, cells): red against green, and yellow against blue, as log ratios that shading does not change.

    With `blocks`, each cell is read where its block fits best, in `pixels` that have `margin` all round.
    """
    rows, columns = (pixels.shape[0] - 2 * margin) // CELL, (pixels.shape[1] - 2 * margin) // CELL
    offsets = np.full((rows * columns * CELL**2 // BLOCK**2, 2), margin)
    if blocks is not None:
        offsets += np.rint(blocks.shifts * (blocks.correlation > 0.5)[:, None]).astype(np.int64)
    colours = np.log(_cell_means(np.array(pixels), offsets, rows, columns) + np.float32(DARK))
    red, green, blue = colours
    return np.stack([(red - green) / math.sqrt(2), (red + green - 2 * blue) / math.sqrt(6)])


def per_cell(values: NDArray[np.generic], size: tuple[int, int]) -> NDArray[np.bool_]:
    """A mask of pixels or of blocks, (rows, columns), as one flag for each cell of a picture of `size`."""
    cells = size[0] // CELL, size[1] // CELL
    return np.asarray(cv2.resize(values.astype(np.uint8), cells, interpolation=cv2.INTER_NEAREST)).ravel() > 0


@fast_kernel
def _cell_means(pixels: Pixels, offsets: NDArray[np.int64], rows: int, columns: int) -> Floats:
    means = np.empty((3, rows * columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            block = row * CELL // BLOCK * (columns * CELL // BLOCK) + column * CELL // BLOCK
            left, top = column * CELL + offsets[block, 0], row * CELL + offsets[block, 1]
            for channel in range(3):
                total = 0
                for y in range(CELL):
                    for x in range(CELL):
                        total += pixels[np.uint64(top + y), np.uint64(left + x), channel]
                means[channel, row * columns + column] = total / CELL**2
    return means


@fast_kernel
def fit_light(own: Floats, seen: Floats) -> tuple[float, float, float]:
    """Saturation and cast (two axes) such that seen = saturation * own + cast in most cells."""
    saturation, red, yellow = 1.0, 0.0, 0.0
    for strictness in (0.0, 50.0, 100.0):  # cells that do not fit count ever less
        total = 1e-9
        own_red = own_yellow = seen_red = seen_yellow = together = spread = 0.0
        for i in range(own.shape[1]):
            miss = (seen[0, i] - saturation * own[0, i] - red) ** 2
            miss += (seen[1, i] - saturation * own[1, i] - yellow) ** 2
            weight = 1 / (1 + strictness * miss)
            total += weight
            own_red, own_yellow = own_red + weight * own[0, i], own_yellow + weight * own[1, i]
            seen_red, seen_yellow = seen_red + weight * seen[0, i], seen_yellow + weight * seen[1, i]
            together += weight * (own[0, i] * seen[0, i] + own[1, i] * seen[1, i])
            spread += weight * (own[0, i] ** 2 + own[1, i] ** 2)
        together -= (own_red * seen_red + own_yellow * seen_yellow) / total
        spread -= (own_red**2 + own_yellow**2) / total
        saturation = (together + 1e-3 * total) / (spread + 1e-3 * total)
        saturation = min(max(saturation, SATURATIONS[0]), SATURATIONS[1])
        red = min(max((seen_red - saturation * own_red) / total, -MOST_CAST), MOST_CAST)
        yellow = min(max((seen_yellow - saturation * own_yellow) / total, -MOST_CAST), MOST_CAST)
    return saturation, red, yellow


def colour_agreement(own: Floats, seen: Floats) -> tuple[Floats, Floats, Floats]:
    """For each cell: how alike the hues are, how much they count, and how alike the whole chroma is."""
    saturation, *cast = fit_light(own, seen)
    own, seen = own * np.float32(saturation), seen - np.array(cast, np.float32)[:, None]
    own_power, seen_power, together = (np.einsum("ci,ci->i", *pair) for pair in ((own, own), (seen, seen), (own, seen)))
    hue = np.exp(HUE_SHARPNESS * (together / np.sqrt(own_power * seen_power + 1e-9) - 1))
    weight = own_power / (own_power + GREY**2) * seen_power / (seen_power + GREY**2)
    apart = own_power + seen_power - 2 * together
    return hue, weight, np.exp(-apart / (0.1**2 + 0.4**2 * np.maximum(own_power, seen_power)))
