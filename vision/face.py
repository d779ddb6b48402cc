"""The whole-face check: lay the photo over a catalog picture and see how much of it agrees.

Shared features prove only that a part is the same, such as a banner. The face covers all of the product.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import CatalogError
from packshot.vision.blocks import BLOCK, Floats, detail, in_blocks, match_blocks
from packshot.vision.geometry import Matrix, Points, is_plausible, refit, transform
from packshot.vision.margin import foreground, is_backdrop
from packshot.vision.resize import Pixels, Size, rescaling, resize, size_of
from packshot.vision.scene import Scene
from packshot.vision.tint import CELL, cell_chroma, colour_agreement, per_cell

FACE_BLOCKS = 64
REACHES = (5, 2)  # px that a block may slide: first to correct the pose, then for bent or boxy products
_REDUCED = {4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2, 1: cv2.IMREAD_COLOR}


class Face:
    """A stored catalog picture, decoded as far as it is needed."""

    def __init__(self, jpeg: bytes, size: Size) -> None:
        self._jpeg, self.size = jpeg, size

    @cached_property
    def small(self) -> Pixels:
        """At the size of the check."""
        width, height = in_blocks(self.size, FACE_BLOCKS)
        spare = min(self.size[0] / width, self.size[1] / height)
        return resize(self._decode(next((by for by in (4, 2) if spare >= by), 1)), (width, height))

    @cached_property
    def whole(self) -> Scene:
        return Scene(self._decode(1), self.size)

    @cached_property
    def detail(self) -> Floats:
        return detail(self.small)

    @cached_property
    def chroma(self) -> Floats:
        return cell_chroma(self.small)

    @cached_property
    def inside(self) -> NDArray[np.uint8]:
        """Like `small`: 1 within the convex hull of all that is not backdrop, so a white carton stays whole."""
        pixels = self.small
        backdrop = np.sort(pixels[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)[2].astype(np.float64)
        if not is_backdrop(backdrop):
            return np.ones(pixels.shape[:2], np.uint8)
        inside = np.zeros(pixels.shape[:2], np.uint8)
        shapes = cv2.findContours(foreground(pixels, backdrop), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        if shapes:
            cv2.fillConvexPoly(inside, cv2.convexHull(np.concatenate(shapes)), (1,))
        return np.asarray(cv2.erode(inside, np.ones((CELL, CELL), np.uint8), anchor=(0, 0)), np.uint8)

    def _decode(self, reduced_by: int) -> Pixels:
        bgr = cv2.imdecode(np.frombuffer(self._jpeg, np.uint8), _REDUCED[reduced_by])
        if bgr is None:
            raise CatalogError("the catalog is damaged: a stored picture cannot be decoded")
        return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)


@dataclass(frozen=True)
class FaceCheck:
    """Each measure runs from 0 to 1."""

    matrix: Matrix  # the corrected pose
    structure: float  # how well the detail correlates, over the face's visible blocks
    hue: float  # how well the hues agree, where both have colour
    visible: float  # the share of the face within the photo
    extra: dict


def check_face(scene: Scene, face: Face, matrix: Matrix) -> FaceCheck:
    """`matrix` takes the catalog picture's pixels to the scene's."""
    size = size_of(face.small)
    pose = matrix @ rescaling(size, face.size)
    for reach in REACHES:
        warped = scene.warp(pose, size, reach)
        blocks = match_blocks(face.detail, detail(warped))
        found = transform(pose, blocks.centres + blocks.shifts)
        seen = ((found >= 0) & (found < scene.size)).all(axis=1)
        weights = seen * blocks.texture
        trust = weights * np.square(np.maximum(blocks.correlation - 0.3, 0))
        pose = _corrected(pose, blocks.centres, found, trust, size)

    cells = per_cell(face.inside, size) & per_cell(seen.reshape(size[1] // BLOCK, -1), size)
    seen_chroma = cell_chroma(warped, blocks, reach).compress(cells, axis=1)
    own = face.chroma.compress(cells, axis=1)
    hue, weight, alike = colour_agreement(own, seen_chroma)
    # The constants stand for a few imagined blocks and cells, so that a plain face proves little.
    structure = float(weights @ blocks.correlation**2 / (weights.sum() + 2))
    agreement = float((weight @ hue + 3) / (weight.sum() + 5))
    c = blocks.correlation; o = (own**2).sum(0); o = o / (o + 0.04) + .02
    extra = dict(c6=float(weights @ c**6 / (weights.sum() + 2)), c1=float(weights @ c / (weights.sum() + 2)), tex=float(weights.mean()), alike=float(o @ alike / (o.sum() + 1e-6)), wrong=float(weight @ (hue < .1) / (len(hue) + 1)))
    return FaceCheck(pose @ rescaling(face.size, size), structure, agreement, float(seen.mean()), extra)


def _corrected(pose: Matrix, source: Points, target: Points, trust: NDArray[np.float64], size: Size) -> Matrix:
    """Fit twice: the second time, blocks that slid their own way count less."""
    moved = refit(pose, source, target, trust, *size)
    misses = np.square(transform(np.linalg.inv(moved), target) - source).sum(axis=1)
    moved = refit(moved, source, target, trust / (1 + misses), *size)
    return moved if is_plausible(moved, *size) else pose
