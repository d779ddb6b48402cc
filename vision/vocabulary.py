"""A visual vocabulary: turns descriptors into words and 64-bit Hamming codes."""

import io
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from packshot.vision.coded import CodedFeatures
from packshot.vision.features import Features
from packshot.vision.jit import fast_kernel

CODE_BITS = 64


@dataclass(frozen=True)
class Vocabulary:
    """A tree of two levels, in a projected space whose unit is one step of int8.

    A descriptor looks for its word in the few nearest branches only. Its code says on which side
    of the word's centre it lies, along each of the first 64 axes.
    """

    mean: NDArray[np.float32]  # (descriptor length,)
    projection: NDArray[np.float32]  # (descriptor length, d): principal axes, randomly rotated
    branches: NDArray[np.int8]  # (d, branches): centres, one a column so that the search vectorises
    leaves: NDArray[np.int8]  # (branches, d, leaves): the words' centres

    @property
    def words(self) -> int:
        return self.leaves.shape[0] * self.leaves.shape[2]

    def encode(self, features: Features, words_each: int = 1, beam: int = 4) -> CodedFeatures:
        points = project(features.descriptors, self.mean, self.projection)
        branch_norms, leaf_norms = self._half_norms
        everywhere = np.zeros((len(points), 1), np.int32)
        beam = min(beam, len(self.leaves))
        branches = nearest_centres(points, everywhere, self.branches[None], branch_norms, beam)
        words = nearest_centres(points, branches, self.leaves, leaf_norms, words_each)
        return CodedFeatures(features.keypoints, words, hamming_codes(points, words, self._centres))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, mean=self.mean, projection=self.projection, branches=self.branches, leaves=self.leaves)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Vocabulary":
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return cls(**arrays)

    @classmethod
    def default(cls) -> "Vocabulary":
        return cls.from_bytes(files(__package__).joinpath("vocabulary.npz").read_bytes())

    @cached_property
    def _half_norms(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        branches, leaves = (
            np.einsum("gdc,gdc->gc", centres, centres, dtype=np.float32) / np.float32(2)
            for centres in (self.branches[None], self.leaves)
        )
        return branches, leaves

    @cached_property
    def _centres(self) -> NDArray[np.int8]:
        """(words, 64): one cache line a word."""
        return np.ascontiguousarray(self.leaves[:, :CODE_BITS].transpose(0, 2, 1)).reshape(self.words, -1)


@fast_kernel
def project(
    descriptors: NDArray[np.float32], mean: NDArray[np.float32], projection: NDArray[np.float32]
) -> NDArray[np.float32]:
    """(descriptors - mean) @ projection. BLAS would wake its thread pool for this small product."""
    axes = np.ascontiguousarray(projection.T)
    points = np.empty((len(descriptors), len(axes)), np.float32)
    for i in range(len(descriptors)):
        for axis in range(len(axes)):
            total = np.float32(0)
            for j in range(len(mean)):
                total += (descriptors[i, j] - mean[j]) * axes[axis, j]
            points[i, axis] = total
    return points


@fast_kernel
def nearest_centres(
    points: NDArray[np.float32],
    groups: NDArray[np.int32],
    centres: NDArray[np.int8],
    half_norms: NDArray[np.float32],
    keep: int,
) -> NDArray[np.int32]:
    """(n, keep): each point's nearest centres within its `groups` (n, g), as group * group size + centre.

    `centres` is (groups, d, group size), with d a multiple of 8.
    """
    _, dimensions, size = centres.shape
    nearest = np.zeros((len(points), keep), np.int32)
    distances = np.empty(keep, np.float32)
    apart = np.empty(size, np.float32)  # half the squared distance, less a constant of the point
    for i in range(len(points)):
        point = points[i]
        distances[:] = 1e30
        for group in groups[i]:
            block = centres[group]
            for centre in range(size):
                apart[centre] = half_norms[group, centre]
            for eighth in range(dimensions // 8):
                for centre in range(size):
                    total = apart[centre]
                    for axis in range(8):
                        total -= point[8 * eighth + axis] * np.float32(block[8 * eighth + axis, centre])
                    apart[centre] = total
            worst = distances[keep - 1]
            for centre in range(size):
                if apart[centre] < worst:
                    place = keep - 1
                    while place > 0 and distances[place - 1] > apart[centre]:
                        distances[place], nearest[i, place] = distances[place - 1], nearest[i, place - 1]
                        place -= 1
                    distances[place], nearest[i, place] = apart[centre], group * size + centre
                    worst = distances[keep - 1]
    return nearest


@fast_kernel
def hamming_codes(
    points: NDArray[np.float32], words: NDArray[np.int32], centres: NDArray[np.int8]
) -> NDArray[np.uint64]:
    codes = np.empty(words.shape, np.uint64)
    for i in range(len(words)):
        for j in range(words.shape[1]):
            centre = centres[words[i, j]]
            code = np.uint64(0)
            for bit in range(centres.shape[1]):
                code |= np.uint64(points[i, bit] > np.float32(centre[bit])) << np.uint64(bit)
            codes[i, j] = code
    return codes
