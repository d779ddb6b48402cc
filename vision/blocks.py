"""Comparing two pictures block by block, so that glare or a thumb spoils only a part."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.geometry import Points
from packshot.vision.jit import fast_kernel
from packshot.vision.keypoints import parabola_peak
from packshot.vision.resize import Pixels, Size

Floats = NDArray[np.float32]

BLOCK = 16  # px
NOISE = 0.75  # grey levels; detail as faint as this correlates with nothing
TEXTURE = 4.5  # grey levels of detail at which a block counts half


@dataclass(frozen=True)
class Blocks:
    """Row by row, how each block of one picture fits another."""

    centres: Points
    shifts: Points  # to where it fits best
    correlation: NDArray[np.float64]  # there, 0 to 1
    texture: NDArray[np.float64]  # 0 for a flat block, towards 1 for one with strong detail
    other_texture: NDArray[np.float64]  # the same of the other picture, where the block fits best


def in_blocks(size: Size, count: int) -> Size:
    """A size of about the same shape, made of about `count` whole blocks."""
    columns = min(max(round(math.sqrt(count * size[0] / size[1])), 2), count // 2)
    return columns * BLOCK, round(count / columns) * BLOCK


def detail(pixels: Pixels) -> Floats:
    """(h, w): brightness less its local mean, which removes shading."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(grey, (3, 3), 0) - cv2.blur(grey, (9, 9)), np.float32)


def match_blocks(fixed: Floats, other: Floats) -> Blocks:
    """`other` is larger than `fixed` on every side, by as much as a block may slide."""
    rows = slide_blocks(fixed, other)
    return Blocks(rows[:, :2].copy(), rows[:, 2:4].copy(), rows[:, 4], rows[:, 5], rows[:, 6])


@fast_kernel
def slide_blocks(fixed: Floats, other: Floats) -> NDArray[np.float64]:
    """The fields of `Blocks`, as seven columns."""
    span = other.shape[0] - fixed.shape[0] + 1
    rows, columns = fixed.shape[0] // BLOCK, fixed.shape[1] // BLOCK
    blocks = np.empty((rows * columns, 7))
    scores = np.empty((span, span), np.float32)
    block = np.empty(BLOCK * BLOCK, np.float32)
    strip = np.empty((BLOCK + span) * BLOCK, np.float32)  # what lies under a block at one dx, for every dy
    floor = np.float32((NOISE * BLOCK) ** 2)
    for index in range(len(blocks)):
        top, left = index // columns * BLOCK, index % columns * BLOCK
        _copy_rows(fixed, top, left, BLOCK, block)
        energy = np.float32(0)
        for i in range(BLOCK * BLOCK):
            energy += block[i] * block[i]
        best_x = best_y = 0
        best_power = np.float32(0)
        for dx in range(span):
            _copy_rows(other, top, left + dx, BLOCK + span - 1, strip)
            for dy in range(span):
                under = strip[dy * BLOCK :]
                product = power = np.float32(0)
                for i in range(BLOCK * BLOCK):
                    product += block[i] * under[i]
                    power += under[i] * under[i]
                scores[dy, dx] = product / np.sqrt((energy + floor) * (power + floor))
                if scores[dy, dx] >= scores[best_y, best_x]:
                    best_x, best_y, best_power = dx, dy, power
        peak = scores[best_y, best_x]
        x, y = best_x - (span - 1) / 2, best_y - (span - 1) / 2
        if 0 < best_x < span - 1:
            x += parabola_peak(scores[best_y, best_x - 1], peak, scores[best_y, best_x + 1])
        if 0 < best_y < span - 1:
            y += parabola_peak(scores[best_y - 1, best_x], peak, scores[best_y + 1, best_x])
        blocks[index, 0], blocks[index, 1] = left + (BLOCK - 1) / 2, top + (BLOCK - 1) / 2
        blocks[index, 2], blocks[index, 3], blocks[index, 4] = x, y, max(peak, 0)
        blocks[index, 5] = energy / (energy + (TEXTURE * BLOCK) ** 2)
        blocks[index, 6] = best_power / (best_power + (TEXTURE * BLOCK) ** 2)
    return blocks


@fast_kernel
def _copy_rows(image: Floats, top: int, left: int, rows: int, out: Floats) -> None:
    for row in range(rows):
        line = image[top + row, left:]
        for column in range(BLOCK):
            out[np.uint64(row * BLOCK + column)] = line[column]  # unsigned, so that the loop vectorises
