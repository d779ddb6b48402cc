"""The kinds of local features that a catalog can be made of, and the size at which each looks."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.descriptors import LENGTH
from packshot.vision.features import Features, extract_features
from packshot.vision.hessian_affine import describe_ellipses, find_ellipses, library
from packshot.vision.resize import Pixels, Size, scaled_size

SMALLEST_SIDE = 16  # px; the libraries find nothing in less, or fail


@dataclass(frozen=True)
class View:
    area: int  # px to which a picture is scaled
    enlarging: float  # at most
    features: int  # at most

    def size_for(self, size: Size) -> Size:
        return scaled_size(size, min(math.sqrt(self.area / math.prod(size)), self.enlarging))


@dataclass(frozen=True)
class Detector:
    name: str  # stored in catalogs: any change that makes stored features incomparable needs a new one
    extract: Callable[[Pixels, int], Features]  # at most so many
    catalog: View
    photo: View  # for the papers' methods; the default search has its own looks

    def check(self) -> None:
        """Raises CatalogError if its library is not installed."""
        if self.extract is extract_hessian_affine:
            library()


def extract_sift(pixels: Pixels, limit: int) -> Features:
    """Lowe's difference of Gaussians with plain SIFT descriptors."""
    if min(pixels.shape[:2]) < SMALLEST_SIDE:
        return _nothing()
    found, descriptors = cv2.SIFT.create(limit).detectAndCompute(pixels[..., ::-1].copy(), None)
    if not found:
        return _nothing()
    keypoints = np.array([(*point.pt, point.size, math.radians(point.angle)) for point in found], np.float32)
    return _coarsest(keypoints, np.asarray(descriptors, np.float32), limit)


def extract_hessian_affine(pixels: Pixels, limit: int) -> Features:
    if min(pixels.shape[:2]) < SMALLEST_SIDE:
        return _nothing()
    grey = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)
    centres, shapes = find_ellipses(grey)
    return _coarsest(*describe_ellipses(grey, centres, shapes), limit) if len(centres) else _nothing()


def _coarsest(keypoints: NDArray[np.float32], descriptors: NDArray[np.float32], limit: int) -> Features:
    x, y, size, angle = keypoints.T
    kept = np.lexsort((angle, y, x, -size))[:limit]  # whatever order the library's threads found them in
    lengths = np.linalg.norm(descriptors[kept], axis=1, keepdims=True)
    return Features(keypoints[kept], np.divide(descriptors[kept], lengths.clip(1e-6), dtype=np.float32))


def _nothing() -> Features:
    return Features(np.empty((0, 4), np.float32), np.empty((0, LENGTH), np.float32))


# A catalog image is seen at about the size of a product in a first look. Its 500 features take 14 KB with
# their postings. A thumbnail gains by being enlarged.
HESSIAN = Detector("hessian-rootsift-1", extract_features, View(280**2, 2, 500), View(560**2, 2, 1500))
HESSIAN_AFFINE = Detector(
    "hessian-affine-rootsift-1", extract_hessian_affine, View(360**2, 2, 2000), View(560**2, 2, 3000)
)
SIFT = Detector("dog-sift-1", extract_sift, View(560**2, 1, 2000), View(560**2, 1, 3000))

DETECTORS = {detector.name: detector for detector in (HESSIAN, HESSIAN_AFFINE, SIFT)}
