"""Whether a photo shows a picture's colours in the same places, whatever the light."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.blocks import BLOCK, Blocks, Floats
from packshot.vision.jit import fast_kernel
from packshot.vision.resize import Pixels, Size

CELL = 4  # px that are averaged into one colour
DARK = 30  # levels added before the logarithm, so that the noise in black has no hue
MOST_CAST = 0.35  # chroma that a lamp can add; a warm bulb without white balance gives about this
SATURATIONS = (0.5, 1.5)  # how far a camera can dull or strengthen colours
GREY = 0.15  # chroma at which a cell's hue counts half
HUE_SHARPNESS = 16  # agreement halves at 17 degrees of hue
IMAGINED_CELLS = 2  # that agree so-so, and outweigh a few stray ones
CHROMA_NOISE, CHROMA_SPREAD = 0.1, 0.4  # how far one colour strays in photos: fixed, and as a share of itself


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


def per_cell(values: NDArray[np.generic], size: Size) -> Floats:
    """Values of pixels or of blocks, (rows, columns), as one for each cell of a picture of `size`."""
    cells = size[0] // CELL, size[1] // CELL
    resized = cv2.resize(values.astype(np.float32), cells, interpolation=cv2.INTER_NEAREST)
    return np.asarray(resized, np.float32).ravel()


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
def fit_light(own: Floats, seen: Floats, trust: Floats) -> tuple[float, float, float]:
    """Saturation and cast (two axes) such that seen = saturation * own + cast in most cells."""
    saturation, red, yellow = 1.0, 0.0, 0.0
    for strictness in (0.0, 50.0, 100.0):  # cells that do not fit count ever less
        total = 1e-9
        own_red = own_yellow = seen_red = seen_yellow = together = spread = 0.0
        for i in range(own.shape[1]):
            miss = (seen[0, i] - saturation * own[0, i] - red) ** 2
            miss += (seen[1, i] - saturation * own[1, i] - yellow) ** 2
            weight = trust[i] / (1 + strictness * miss)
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


def hue_agreement(own: Floats, seen: Floats, trust: Floats) -> float:
    """0 to 1, over the cells where both have colour. Two grey pictures come out in between."""
    own, seen = _in_one_light(own, seen, trust)
    own_power, seen_power = _dot(own, own), _dot(seen, seen)
    alike = np.exp(HUE_SHARPNESS * (_dot(own, seen) / np.sqrt(own_power * seen_power + 1e-9) - 1))
    weight = trust * own_power / (own_power + GREY**2) * seen_power / (seen_power + GREY**2)
    return float((weight @ alike + 0.6 * IMAGINED_CELLS) / (weight.sum() + IMAGINED_CELLS))


def chroma_agreement(own: Floats, seen: Floats, trust: Floats) -> Floats:
    """0 to 1 for each cell, times its trust. Unlike hue, this tells a colour from white or black."""
    own, seen = _in_one_light(own, seen, trust)
    tolerance = CHROMA_NOISE**2 + CHROMA_SPREAD**2 * np.maximum(_dot(own, own), _dot(seen, seen))
    return np.asarray(trust * np.exp(-_dot(own - seen, own - seen) / tolerance), np.float32)


def _in_one_light(own: Floats, seen: Floats, trust: Floats) -> tuple[Floats, Floats]:
    saturation, *cast = fit_light(own, seen, trust)
    return own * np.float32(saturation), seen - np.array(cast, np.float32)[:, None]


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(first[0] * second[0] + first[1] * second[1])
