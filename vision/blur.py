"""A narrow Gaussian blur, the same as OpenCV's and quicker."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.jit import fast_kernel
from packshot.vision.lanes import LANES, Lanes
from packshot.vision.llvm import operation, types

Floats = NDArray[np.float32]

REACH = 4  # px to either side


def half_bell(sigma: float) -> Floats:
    """The weights from the middle outwards, for a sigma of at most 1.6."""
    reach = math.ceil(2.5 * sigma)
    weights = np.asarray(cv2.getGaussianKernel(2 * reach + 1, sigma), np.float32)
    return np.pad(weights[reach:, 0], (0, REACH - reach))


@operation(types.void(*[types.float32] * (REACH + 1), *[types.int64] * (2 * REACH + 2)))
def _weigh(builder: Any, *arguments: Any) -> None:
    """Takes the half bell, the addresses of the values from one end to the other, and that of their sums."""
    weights = [Lanes.all(builder, each) for each in arguments[: REACH + 1]]
    values = [Lanes.at(builder, each) for each in arguments[REACH + 1 : -1]]
    total = values[REACH] * weights[0]
    for apart in range(1, REACH + 1):
        total += (values[REACH - apart] + values[REACH + apart]) * weights[apart]
    total.store(arguments[-1])


@fast_kernel
def blur(source: Floats, bell: Floats, out: Floats) -> None:
    """Both contiguous, and at least LANES each way. The picture is mirrored at its edges."""
    height, width = source.shape
    w0, w1, w2, w3, w4 = bell
    line, rows = np.empty(width + 2 * REACH, np.float32), np.empty(2 * REACH + 1, np.int64)
    for y in range(height):
        for tap in range(len(rows)):
            mirrored = height - 1 - abs(height - 1 - abs(y + tap - REACH))
            rows[tap] = source.ctypes.data + mirrored * source.strides[0]
        a, b, c, d, e, f, g, h, i = rows
        for first in range(0, width, LANES):
            x = 4 * min(first, width - LANES)  # the last step overlaps the one before
            to = line.ctypes.data + 4 * REACH + x
            _weigh(w0, w1, w2, w3, w4, a + x, b + x, c + x, d + x, e + x, f + x, g + x, h + x, i + x, to)
        for apart in range(1, REACH + 1):
            line[REACH - apart] = line[REACH + apart]
            line[REACH + width - 1 + apart] = line[REACH + width - 1 - apart]
        for first in range(0, width, LANES):
            x = 4 * min(first, width - LANES)
            at, to = line.ctypes.data + x, out.ctypes.data + y * out.strides[0] + x
            _weigh(
                w0,
                w1,
                w2,
                w3,
                w4,
                at,
                at + 4,
                at + 8,
                at + 12,
                at + 16,
                at + 20,
                at + 24,
                at + 28,
                at + 32,
                to,
            )
