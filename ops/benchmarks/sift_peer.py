"""The classic peer: OpenCV SIFT, a FLANN forest, the ratio test and RANSAC."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sets import CACHE, Labelled

Floats = NDArray[np.float32]
Sift = tuple[Floats, Floats]  # points (n, 2) and RootSIFT descriptors (n, 128)
Extractor = Callable[[Path, int, int], Sift]  # of a file, its longest side and a number of features

TREES = 4
_REDUCED = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}


@dataclass(frozen=True)
class PeerSetting:
    side: int  # px, of the photo's longest side
    features: int
    checks: int  # leaves that FLANN visits
    ratio: float
    verified: int  # images that go to RANSAC


def opencv_sift(path: Path, side: int, features: int) -> Sift:
    """Decodes in grey and at reduced size, as a careful user would."""
    with Image.open(path) as header:
        longest = max(header.size)
    flag = next((flag for factor, flag in _REDUCED.items() if longest >= factor * side), cv2.IMREAD_GRAYSCALE)
    grey = np.asarray(cv2.imread(str(path), flag))
    scale = side / max(grey.shape)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=method)
    keypoints, descriptors = cv2.SIFT.create(features).detectAndCompute(grey, None)
    values = np.asarray(descriptors, np.float32).reshape(-1, 128)
    points = np.array([keypoint.pt for keypoint in keypoints], np.float32).reshape(-1, 2)
    return points, np.sqrt(values / (values.sum(axis=1, keepdims=True) + 1e-7))


class SiftPeer:
    def __init__(
        self, catalog: Sequence[Labelled], side: int, features: int, extract: Extractor = opencv_sift
    ) -> None:
        self._extract = extract
        self._products = [item.product_id for item in catalog]
        parts = [_cached(list(group), side, features, extract) for group in _by_folder(catalog)]
        self._points, self._descriptors, counts = (np.concatenate(part) for part in zip(*parts, strict=True))
        self._owners = np.repeat(np.arange(len(catalog)), counts)
        cv2.setRNGSeed(0)
        self._index = cv2.flann.Index(self._descriptors, {"algorithm": 1, "trees": TREES})

    def search(self, path: Path, setting: PeerSetting) -> str:
        return self.best(self._extract(path, setting.side, setting.features), setting)

    def best(self, photo: Sift, setting: PeerSetting) -> str:
        return next((product_id for product_id, _ in self.rank(photo, setting)), "")

    def rank(self, photo: Sift, setting: PeerSetting) -> list[tuple[str, int]]:
        """The products with the most matches, and their RANSAC inliers, most first."""
        points, descriptors = photo
        if not len(points):
            return []
        found = self._index.knnSearch(descriptors, 2, params={"checks": setting.checks})
        nearest, squares = (np.asarray(array) for array in found)
        passed = squares[:, 0] < setting.ratio**2 * squares[:, 1]
        points, matched = points[passed], nearest[passed, 0].astype(np.intp)
        owners = self._owners[matched]
        images, votes = np.unique(owners, return_counts=True)
        ranking = [
            (self._products[image], _inliers(self._points[matched[owners == image]], points[owners == image]))
            for image in images[np.argsort(-votes, kind="stable")[: setting.verified]]
        ]
        return sorted(ranking, key=lambda entry: -entry[1])


def _inliers(source: Floats, target: Floats) -> int:
    if len(source) < 4:
        return 0
    mask = cv2.findHomography(source, target, cv2.USAC_FAST, 5.0, maxIters=200)[1]
    return 0 if mask is None else int(mask.sum())


def _by_folder(catalog: Sequence[Labelled]) -> list[list[Labelled]]:
    """So that the distractors are cached once for all sets."""
    return [list(group) for _, group in groupby(catalog, lambda item: item.path.parent)]


def _cached(
    images: Sequence[Labelled], side: int, features: int, extract: Extractor
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Points, descriptors, and how many of them each image has."""
    key = hashlib.sha256(repr((extract.__name__, side, features, cv2.__version__)).encode())
    for item in images:
        key.update(item.path.read_bytes())
    file = CACHE / f"sift-{key.hexdigest()[:16]}.npz"
    if not file.exists():
        with ThreadPoolExecutor() as pool:
            found = list(pool.map(lambda item: extract(item.path, side, features), images))
        points, descriptors = (np.concatenate(column) for column in zip(*found, strict=True))
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(file, points=points, descriptors=descriptors, counts=[len(each[0]) for each in found])
    with np.load(file) as arrays:
        return arrays["points"], arrays["descriptors"], arrays["counts"]
