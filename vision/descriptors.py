"""RootSIFT descriptors, from a small patch that is resampled around each blob.

Resampling makes the work the same for every blob, in flat loops that the compiler vectorises.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packshot.vision.jit import fast_kernel
from packshot.vision.keypoints import FIRST_SIGMA, STEPS, parabola_peak
from packshot.vision.lanes import LANES, Lanes
from packshot.vision.llvm import F32, operation, types

Floats = NDArray[np.float32]

GRID = 16  # gradients along each side of a patch
CELLS = 4  # histograms along each side
BINS = LANES  # directions in a histogram
LENGTH = CELLS * CELLS * BINS
SPACING = 1.0  # sigmas between samples
SHARPER = 1.5  # levels below the blob's own that are sampled: the resampling blurs too

ANGLE_GRID = 10  # the smaller patch that finds a blob's direction
ANGLE_BINS = 36
ANGLE_SPACING = 0.9
SECOND_ANGLE = 0.8  # a second direction this strong gives a second feature

_ROW = GRID + 1  # samples in a patch's row; gradients lie between them


def _bell(size: int, sigma: float) -> Floats:
    return np.asarray(np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2), np.float32)


def _cell_weights() -> Floats:
    """(CELLS, GRID): tents that overlap by half, under a wide bell."""
    position = (np.arange(GRID) + 0.5) * (CELLS + 1) / GRID - 1
    tents = np.maximum(0, 1 - np.abs(position - np.arange(CELLS)[:, None]))
    return np.asarray(tents * _bell(GRID, 0.4 * GRID), np.float32)


_CELL_WEIGHTS = _cell_weights()
_ANGLE_WEIGHTS = _bell(ANGLE_GRID, 0.22 * ANGLE_GRID)


@operation(types.void(types.int64, types.int64, types.int64))
def _histograms(builder: Any, strength: Any, turn: Any, out: Any) -> None:
    """Each lane is one of the BINS directions."""
    directions, zero = Lanes.of(builder, range(BINS)), Lanes.all(builder, F32(0))
    cells = [[zero] * CELLS for _ in range(CELLS)]
    for row in range(GRID):
        in_row = [zero] * CELLS
        for column in range(GRID):
            length, angle = (
                Lanes.one_at(builder, each, 4 * (row * _ROW + column)) for each in (strength, turn)
            )
            binned = length * (abs(abs(angle * BINS - directions) - BINS / 2) - (BINS / 2 - 1)).max(zero)
            for cell in np.flatnonzero(_CELL_WEIGHTS[:, column]).tolist():
                in_row[cell] += binned * float(_CELL_WEIGHTS[cell, column])
        for cell_row, cell in product(np.flatnonzero(_CELL_WEIGHTS[:, row]).tolist(), range(CELLS)):
            cells[cell_row][cell] += in_row[cell] * float(_CELL_WEIGHTS[cell_row, row])
    for cell_row, cell in product(range(CELLS), repeat=2):
        cells[cell_row][cell].store(out, 4 * BINS * (cell_row * CELLS + cell))


@fast_kernel
def describe(levels: Floats, blobs: Floats) -> tuple[Floats, Floats]:
    """Keypoints (n, 4: x, y, sigma, angle) and unit descriptors (n, LENGTH); one or two for each blob."""
    keypoints = np.empty((2 * len(blobs), 4), np.float32)
    descriptors = np.empty((2 * len(blobs), LENGTH), np.float32)
    patch = np.zeros(_ROW * _ROW + 1, np.float32)
    corners = np.empty(_ROW * _ROW, np.uint32)
    work = np.empty((4, _ROW * _ROW), np.float32)
    strength, turn = work[2], work[3]
    votes = np.empty((2, ANGLE_BINS + 4), np.float32)
    angles = np.empty(2, np.float32)
    found = 0
    for blob in range(len(blobs)):
        x, y, sigma = blobs[blob, 0], blobs[blob, 1], blobs[blob, 2]
        level = levels[max(0, min(round(STEPS * math.log2(sigma / FIRST_SIGMA) - SHARPER), len(levels) - 1))]
        _resample(level, x, y, sigma * ANGLE_SPACING, 0.0, ANGLE_GRID + 1, corners, work, patch)
        _gradients(patch, ANGLE_GRID + 1, strength, turn)
        for which in range(_main_angles(strength, turn, votes, angles)):
            _resample(level, x, y, sigma * SPACING, angles[which], _ROW, corners, work, patch)
            _gradients(patch, _ROW, strength, turn)
            _histograms(strength.ctypes.data, turn.ctypes.data, descriptors[found].ctypes.data)
            _root_normalise(descriptors[found])
            keypoints[found, 0], keypoints[found, 1], keypoints[found, 2] = x, y, sigma
            keypoints[found, 3] = angles[which]
            found += 1
    return keypoints[:found], descriptors[:found]


@fast_kernel
def _resample(
    level: Floats,
    x: float,
    y: float,
    spacing: float,
    angle: float,
    side: int,
    corners: NDArray[np.uint32],
    work: Floats,
    patch: Floats,
) -> None:
    """Fill `patch` with side x side bilinear samples. Beyond the picture its edge repeats."""
    height, width = level.shape
    cos, sin = np.float32(spacing * math.cos(angle)), np.float32(spacing * math.sin(angle))
    zero, half, middle = np.float32(0), np.float32(0.5), np.float32((side - 1) / 2)
    last_x, last_y = np.float32(width - 1.01), np.float32(height - 1.01)
    across, down, per_row = work[0], work[1], np.float32(1 / side)
    for i in range(side * side):
        index = np.float32(np.int32(i))
        row = np.floor((index + half) * per_row)
        u, v = index - row * np.float32(side) - middle, row - middle
        px = min(max(x + cos * u - sin * v, zero), last_x)
        py = min(max(y + sin * u + cos * v, zero), last_y)
        across[i], down[i] = px - np.floor(px), py - np.floor(py)
        corners[i] = np.int32(py) * np.int32(width) + np.int32(px)
    pixels = level.reshape(-1)
    right, below, diagonal = pixels[1:], pixels[width:], pixels[width + 1 :]
    for i in range(side * side):
        at = corners[i]
        top = pixels[at] + across[i] * (right[at] - pixels[at])
        bottom = below[at] + across[i] * (diagonal[at] - below[at])
        patch[i] = top + down[i] * (bottom - top)


@fast_kernel
def _gradients(patch: Floats, side: int, strength: Floats, turn: Floats) -> None:
    """Length and direction (0 to 1 turn) in rows of `side`, each row's last entry being meaningless."""
    below = patch[side:]
    for i in range(side * (side - 1)):
        falling, rising = below[i + 1] - patch[i], patch[i + 1] - below[i]
        dx, dy = falling + rising, falling - rising
        strength[i] = math.sqrt(dx * dx + dy * dy)
        # The arctangent of the first octant, to a quarter of a degree, then mirrored into place.
        ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), np.float32(1e-9))
        part = ratio * (np.float32(0.16845) - np.float32(0.04345) * ratio)
        part = np.float32(0.25) - part if abs(dy) > abs(dx) else part
        part = np.float32(0.5) - part if dx < 0 else part
        turn[i] = np.float32(1) - part if dy < 0 else part


@fast_kernel
def _main_angles(strength: Floats, turn: Floats, votes: Floats, angles: Floats) -> int:
    """Write the one or two commonest gradient directions to `angles`, and say how many."""
    raw, smooth = votes[0], votes[1]
    raw[:] = 0
    for row in range(ANGLE_GRID):
        for column in range(ANGLE_GRID):
            i = row * (ANGLE_GRID + 1) + column
            weight = strength[i] * _ANGLE_WEIGHTS[row] * _ANGLE_WEIGHTS[column]
            position = turn[i] * np.float32(ANGLE_BINS)
            low = np.uint32(position)
            share = position - np.float32(low)
            raw[low] += weight - weight * share
            raw[low + 1] += weight * share
    for i in range(4):  # close the circle
        raw[i] += raw[ANGLE_BINS + i]
        raw[ANGLE_BINS + i] = raw[i]
    for i in range(ANGLE_BINS):  # smooth[i] is centred on raw[i + 2]
        smooth[i] = raw[i] + raw[i + 4] + 3 * (raw[i + 1] + raw[i + 3]) + 4 * raw[i + 2]
    smooth[ANGLE_BINS], smooth[ANGLE_BINS + 1] = smooth[0], smooth[1]
    first = second = 0.0
    for i in range(ANGLE_BINS):
        peak = smooth[i + 1]
        if peak > second and peak > smooth[i] and peak >= smooth[i + 2]:
            place = (i + 3 + parabola_peak(smooth[i], peak, smooth[i + 2])) % ANGLE_BINS
            angles[1], second = place * 2 * math.pi / ANGLE_BINS, peak
            if second > first:
                angles[0], angles[1], first, second = angles[1], angles[0], second, first
    return (first > 0) + (second > SECOND_ANGLE * first)


@fast_kernel
def _root_normalise(histograms: Floats) -> None:
    """Cap the largest entries as SIFT does, then take the root of the shares (RootSIFT)."""
    energy = total = np.float32(1e-12)
    for i in range(LENGTH):
        energy += histograms[i] * histograms[i]
    cap = np.float32(0.2) * np.sqrt(energy)
    for i in range(LENGTH):
        histograms[i] = min(histograms[i], cap)
        total += histograms[i]
    for i in range(LENGTH):
        histograms[i] = np.sqrt(histograms[i] / total)
