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
    colours: NDArray[np.uint16] | None = None  # (n,): colour words; a query has them only for SparCl

    def colours_or_zeros(self) -> NDArray[np.uint16]:
        return np.zeros(len(self.words), np.uint16) if self.colours is None else self.colours

    def moved(self, matrix: NDArray[np.float64]) -> CodedFeatures:
        """The same features in another frame, given the (3, 3) affine map into it."""
        linear = matrix[:2, :2]
        x, y, size, angle = self.keypoints.T
        along = linear @ (np.cos(angle), np.sin(angle))
        keypoints = np.empty_like(self.keypoints)
        keypoints[:, :2] = (linear @ (x, y)).T + matrix[:2, 2]
        keypoints[:, 2] = size * np.sqrt(linear[0, 0] * linear[1, 1] - linear[0, 1] * linear[1, 0])
        keypoints[:, 3] = np.arctan2(along[1], along[0]) % (2 * np.pi)
        return CodedFeatures(keypoints, self.words, self.codes, self.colours)
