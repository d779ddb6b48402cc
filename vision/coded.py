"""Local features as the index sees them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class CodedFeatures:
    """n features with k visual words each, nearest first. A catalog image has k = 1."""

    # (n, 4): x, y and size in pixels of the picture they came from (pixel centres are whole numbers),
    # and the angle in radians, 0 to 2 pi, clockwise on the screen.
    keypoints: NDArray[np.float32]
    words: NDArray[np.int32]  # (n, k)
    codes: NDArray[np.uint64]  # (n, k): where the descriptor lies within each word's cell
