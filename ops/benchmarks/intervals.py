"""Figures with their 95% intervals, as text."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

Z = 1.96
RESAMPLES = 1000


def share(flags: Sequence[bool]) -> str:
    """In per cent, with the count and Wilson's interval."""
    hits, count = sum(flags), len(flags)
    middle = (hits + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    low, high = 100 * abs(middle - half), 100 * (middle + half)
    return f"{100 * hits / count:.1f} ({hits}/{count}, {low:.1f}-{high:.1f})"


def resampled(rows: NDArray[np.float64], figure: Callable[[NDArray[np.float64]], float]) -> str:
    """A figure of one row a photo, with a bootstrap interval over the photos."""
    draws = np.random.default_rng(0).integers(len(rows), size=(RESAMPLES, len(rows)))
    low, high = np.percentile([figure(rows[draw]) for draw in draws], [2.5, 97.5])
    return f"{figure(rows):.3f} ({low:.3f}-{high:.3f})"
