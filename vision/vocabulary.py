"""A visual vocabulary: turns descriptors into words and 64-bit Hamming codes."""

import io
from dataclasses import dataclass, fields
from functools import cached_property
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packshot.vision.centres import Centres
from packshot.vision.coded import CodedFeatures
from packshot.vision.features import Features
from packshot.vision.jit import fast_kernel

CODE_BITS = 64


@dataclass(frozen=True)
class Vocabulary:
    """A tree of two levels, in a projected space whose unit is one step of int8.

    A descriptor looks for its word in the few nearest branches only. Its code says on which side
    of the word's median it lies, along each of the first 64 axes.
    """

    mean: NDArray[np.float32]  # (descriptor length,)
    projection: NDArray[np.float32]  # (descriptor length, d): principal axes, randomly rotated
    branches: NDArray[np.int8]  # (d, branches): centres, one a column
    leaves: NDArray[np.int8]  # (branches, d, leaves): the words' centres
    leaf_counts: NDArray[np.int32] | None = None  # (branches,): the leaves in use; None if all are
    medians: NDArray[np.int8] | None = None  # (words, 64); None if the centres stand in for them

    @property
    def words(self) -> int:
        return int(self._first_words[-1])

    def encode(self, features: Features, words_each: int = 1, beam: int = 4) -> CodedFeatures:
        points = self.project(features.descriptors)
        words = self.nearest_words(points, words_each, beam)
        return CodedFeatures(features.keypoints, words, hamming_codes(points, words, self.thresholds))

    def project(self, descriptors: NDArray[np.float32]) -> NDArray[np.float32]:
        return project(descriptors, self.mean, self.projection)

    def nearest_words(
        self, points: NDArray[np.float32], words_each: int = 1, beam: int = 4
    ) -> NDArray[np.int32]:
        """(n, words_each), for projected descriptors."""
        branches, leaves = self._centres
        return leaves.nearest(points, words_each, branches.nearest(points, beam))

    def arrays(self) -> dict[str, Any]:
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in named.items() if array is not None}

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **self.arrays())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Vocabulary:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return cls(**arrays)

    @classmethod
    def default(cls) -> Vocabulary:
        return cls.from_bytes(files(__package__).joinpath("vocabulary.npz").read_bytes())

    @cached_property
    def _centres(self) -> tuple[Centres, Centres]:
        return Centres(self.branches[None]), Centres(self.leaves, self._first_words)

    @cached_property
    def _first_words(self) -> NDArray[np.int64]:
        """Of each branch, and then the number of words."""
        branches, _, leaves = self.leaves.shape
        return np.cumsum([0, *([leaves] * branches if self.leaf_counts is None else self.leaf_counts)])

    @cached_property
    def thresholds(self) -> NDArray[np.int8]:
        """(words, 64): one cache line a word."""
        if self.medians is not None:
            return self.medians
        counts = np.diff(self._first_words)
        return np.ascontiguousarray(
            np.concatenate([self.leaves[i, :CODE_BITS, :count].T for i, count in enumerate(counts)])
        )


@fast_kernel
def project(
    descriptors: NDArray[np.float32], mean: NDArray[np.float32], projection: NDArray[np.float32]
) -> NDArray[np.float32]:
    """(descriptors - mean) @ projection. BLAS would wake its thread pool for this small product."""
    axes = np.ascontiguousarray(projection.T)
    points = np.empty((len(descriptors), len(axes)), np.float32)
    centred = np.empty(len(mean), np.float32)
    for i in range(len(descriptors)):
        for j in range(len(mean)):
            centred[j] = descriptors[i, j] - mean[j]
        for axis in range(len(axes)):
            total = np.float32(0)
            for j in range(len(mean)):
                total += centred[j] * axes[axis, j]
            points[i, axis] = total
    return points


@fast_kernel
def hamming_codes(
    points: NDArray[np.float32], words: NDArray[np.int32], thresholds: NDArray[np.int8]
) -> NDArray[np.uint64]:
    codes = np.empty(words.shape, np.uint64)
    for i in range(len(words)):
        for j in range(words.shape[1]):
            threshold = thresholds[words[i, j]]
            code = np.uint64(0)
            for bit in range(thresholds.shape[1]):
                code |= np.uint64(points[i, bit] > np.float32(threshold[bit])) << np.uint64(bit)
            codes[i, j] = code
    return codes
