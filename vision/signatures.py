"""128-bit signatures of the model's embeddings, by locality-sensitive hashing (Charikar)."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import CatalogError
from packshot.vision.model import Model
from packshot.vision.resize import Pixels
from packshot.vision.vocabulary import project

BITS = 128
PROBES = 8  # drawn pictures, whose mean embedding gives the centre
TYPICAL = 0.6  # the part of that mean which real pictures share, with SigLIP2 and ResNet-50 alike
PROBE_SIDE = 256  # px


@dataclass(frozen=True)
class Signer:
    """A bit says on which side of a random plane through `mean` an embedding lies.

    All of a network's embeddings point much the same way, so planes through zero would hardly part them.
    The mean comes from drawn pictures, not from the catalog's: a signature must not depend on other images.
    """

    mean: NDArray[np.float32]  # (d,)
    projection: NDArray[np.float32]  # (d, BITS)

    @classmethod
    def for_model(cls, model: Model) -> Signer:
        mean = model.embed([probe_picture(seed) for seed in range(PROBES)]).mean(axis=0)
        return cls(mean * np.float32(TYPICAL), random_planes(len(mean)))

    def sign(self, embeddings: NDArray[np.float32]) -> NDArray[np.uint64]:
        """(n, 2), from (n, d)."""
        if embeddings.shape[1:] != self.mean.shape:  # the kernel would read past their end
            raise CatalogError("the catalog is damaged: its signatures are not those of its model")
        sides = project(embeddings, self.mean, self.projection) > 0
        return np.packbits(sides, axis=1, bitorder="little").view("<u8")


def random_planes(dimensions: int, seed: int = 0) -> NDArray[np.float32]:
    """(dimensions, BITS), at right angles where there is room: such bits repeat each other least."""
    normals = np.random.default_rng(seed).standard_normal((max(dimensions, BITS), BITS))
    return np.ascontiguousarray(np.linalg.qr(normals)[0][:dimensions], np.float32)


def probe_picture(seed: int) -> Pixels:
    """Something like a product's face: clouds of colour, shapes of all sizes, and lettering."""
    random = np.random.default_rng(seed)

    def colour() -> list[float]:
        return list((random.uniform(0, 255) + random.normal(0, 50, 3)).clip(0, 255))

    clouds = np.array([colour() for _ in range(16)], np.uint8).reshape(4, 4, 3)
    canvas = cv2.resize(clouds[: 1 + seed % 4], (PROBE_SIDE, PROBE_SIDE), interpolation=cv2.INTER_CUBIC)
    for _ in range(2 ** (seed % 8)):
        corners = random.uniform(0, PROBE_SIDE, 2) + random.normal(0, 2 ** random.uniform(2, 6), (5, 2))
        cv2.fillConvexPoly(canvas, cv2.convexHull(corners.astype(np.int32)), colour(), cv2.LINE_AA)
    for _ in range(seed % 5):
        word, place = random.integers(65, 91, 7, np.uint8).tobytes().decode(), random.integers(0, 200, 2)
        cv2.putText(canvas, word, (place[0] // 2, place[1] + 40), 0, random.uniform(0.5, 1.5), colour(), 2)
    return np.asarray(canvas, np.uint8)
