"""Blobs in a Gaussian scale space: where a picture is worth describing."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from packshot.vision.blur import Floats, blur, half_bell
from packshot.vision.jit import fast_kernel
from packshot.vision.lanes import LANES, Lanes
from packshot.vision.llvm import F32, I64, operation, stepped, types

STEPS = 3  # scales searched in each octave
# SIFT doubles the picture and starts at 1.6. Starting finer on the picture as it is sees nearly as much.
FIRST_SIGMA = 1.0
CAMERA_SIGMA = 0.5  # the blur that a picture already has
SMALLEST_OCTAVE = 16  # px; the kernels need at least LANES + 2
BORDER = 3  # px of each octave that hold no blob
FAINTEST = 1.0  # grey levels; weaker blobs are sensor noise

_SIGMAS = [FIRST_SIGMA * 2 ** (level / STEPS) for level in range(STEPS + 2)]
_BLURS = np.array([half_bell(sigma) for sigma in np.sqrt(np.diff(np.square([CAMERA_SIGMA, *_SIGMAS])))])
_NORMS = np.array(_SIGMAS, np.float32) ** 4  # make the Hessian's determinant independent of scale


@dataclass(frozen=True)
class Octave:
    levels: Floats  # (STEPS + 2, h, w): ever more blurred
    blobs: Floats  # (n, 4): x, y and sigma in this octave's pixels, and strength
    step: int  # picture pixels for one of this octave


def find_blobs(grey: NDArray[np.uint8]) -> list[Octave]:
    """Maxima of the Hessian's determinant over position and scale, octave by octave."""
    octaves: list[Octave] = []
    height, width = grey.shape
    while min(height, width) >= SMALLEST_OCTAVE:
        levels = np.empty((STEPS + 2, height, width), np.float32)
        if octaves:
            levels[0] = octaves[-1].levels[STEPS, ::2, ::2]
        else:
            blur(grey.astype(np.float32), _BLURS[0], levels[0])
        for level in range(1, len(levels)):
            blur(levels[level - 1], _BLURS[level], levels[level])
        octaves.append(Octave(levels, _hessian_peaks(levels), 2 ** len(octaves)))
        height, width = (height + 1) // 2, (width + 1) // 2
    return octaves


@operation(types.void(types.int64, types.int64, types.float32, *[types.int64] * 4))
def _respond(builder: Any, pixels: Any, stride: Any, norm: Any, *responses: Any) -> None:
    """Writes the third of three rows of responses, and then the highest of the three."""
    above, here, below, highest = responses

    def at(x: int, y: int) -> Lanes:
        return Lanes.at(builder, stepped(builder, pixels, I64(y), stride), 4 * x)

    xx = at(-1, 0) + at(1, 0) - at(0, 0) * 2
    yy = at(0, -1) + at(0, 1) - at(0, 0) * 2
    xy = (at(-1, -1) + at(1, 1) - at(1, -1) - at(-1, 1)) * 0.25
    response = (xx * yy - xy * xy) * Lanes.all(builder, norm)
    response.store(below)
    response.max(Lanes.at(builder, above)).max(Lanes.at(builder, here)).store(highest)


@operation(types.int64(types.int64, types.int64, types.int64))
def _peak_marks(builder: Any, responses: Any, highest: Any, level_stride: Any) -> Any:
    """A bit for each response that none around it exceeds, on its own level or the next ones."""
    rival = Lanes.all(builder, F32(FAINTEST**2))
    for level, x in product((-1, 0, 1), repeat=2):
        rival = rival.max(Lanes.at(builder, stepped(builder, highest, I64(level), level_stride), 4 * x))
    is_peak = builder.fcmp_ordered(">=", Lanes.at(builder, responses).value, rival.value)
    return builder.zext(builder.bitcast(is_peak, ir.IntType(LANES)), I64)


@fast_kernel
def _hessian_peaks(levels: Floats) -> Floats:
    """Rows of x, y, sigma and strength. Works down the picture three rows at a time, to stay in cache."""
    count, height, width = levels.shape
    response = np.zeros((3, count, width + LANES), np.float32)  # row y lies at y % 3
    highest = np.zeros((count, width + LANES), np.float32)  # of the three rows
    peaks = np.empty((height * width // 8, 4), np.float32)
    found = 0
    for y in range(BORDER - 2, height - BORDER):
        _respond_below(levels, y, response, highest)
        if y >= BORDER:
            found += _peaks_in_row(response, highest, y, peaks[found:])
    return peaks[:found].copy()


@fast_kernel
def _respond_below(levels: Floats, y: int, response: Floats, highest: Floats) -> None:
    """Fills in the responses of row y + 1, and the highest of rows y - 1 to y + 1."""
    count, _, width = levels.shape
    stride = response.strides[0]
    above, here, below = (y - 1) % 3 * stride, y % 3 * stride, (y + 1) % 3 * stride
    for level in range(count):
        source = levels.ctypes.data + level * levels.strides[0] + (y + 1) * levels.strides[1]
        row = level * highest.strides[0]
        for first in range(1, width - 1, LANES):
            at = 4 * min(first, width - 1 - LANES)  # the last step overlaps the one before
            own, top = response.ctypes.data + row + at, highest.ctypes.data + row + at
            _respond(source + at, levels.strides[1], _NORMS[level], own + above, own + here, own + below, top)


@fast_kernel
def _peaks_in_row(response: Floats, highest: Floats, y: int, peaks: Floats) -> int:
    """Writes as many as `peaks` has room for, and returns their number."""
    end, found = highest.shape[1] - LANES - BORDER, 0
    for level in range(1, len(highest) - 1):
        for first in range(BORDER, end, LANES):
            at = level * highest.strides[0] + 4 * first
            own = response.ctypes.data + y % 3 * response.strides[0] + at
            marks = _peak_marks(own, highest.ctypes.data + at, highest.strides[0])
            if not marks:
                continue
            for x in range(first, min(first + LANES, end)):
                if marks >> (x - first) & 1 and found < len(peaks):
                    peaks[found] = _refined(response, x, y, level)
                    found += 1
    return found


@fast_kernel
def _refined(response: Floats, x: int, y: int, level: int) -> tuple[float, float, float, float]:
    """A peak's x, y and sigma between the samples, and its strength."""
    above, here, below = (y - 1) % 3, y % 3, (y + 1) % 3
    value = response[here, level, x]
    across = parabola_peak(response[here, level, x - 1], value, response[here, level, x + 1])
    down = parabola_peak(response[above, level, x], value, response[below, level, x])
    deeper = parabola_peak(response[here, level - 1, x], value, response[here, level + 1, x])
    return x + across, y + down, FIRST_SIGMA * 2 ** ((level + deeper) / STEPS), math.sqrt(np.float64(value))


@fast_kernel
def parabola_peak(before: float, peak: float, after: float) -> float:
    """Where the parabola through three samples peaks, -0.5 to 0.5 from the middle one."""
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-6)
