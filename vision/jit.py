"""How every kernel is compiled: cached on disk, without bounds checks, and most without the GIL."""

from collections.abc import Callable
from typing import cast

import numba


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    return cast(Callable[P, R], numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def brief_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Keeps the GIL: for a few microseconds of work, handing it to another thread costs more."""
    return cast(Callable[P, R], numba.njit(cache=True, error_model="numpy")(function))


def fast_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Also lets the compiler reorder floating-point sums, which it needs to vectorise them."""
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)(function)
    return cast(Callable[P, R], compiled)
