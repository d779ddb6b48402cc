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
from packshot.vision.geometry import (
    Matrix,
    Points,
    apply_to_all,
    area,
    corners,
    inverse,
    is_plausible,
    refit,
    transform,
)
from packshot.vision.jit import brief_kernel
from packshot.vision.margin import foreground, is_backdrop
from packshot.vision.resize import Pixels, Size, rescaling, resize
from packshot.vision.scene import Scene
from packshot.vision.tint import CELL, cell_chroma, hue_agreement, per_cell

FACE_BLOCKS = (16, 32, 64)  # in a face: a small product in the photo has no detail for more
REACHES = (5, 2)  # px that a block may slide: first to correct the pose, then for bent or boxy products
IMAGINED_BLOCKS = 2  # that do not fit, so that a face with hardly any detail proves little
CHANCE_CORRELATION = 0.3  # a block that fits no better says nothing about the pose
# Only the bits for the size: `_decode` adds that for colour.
_REDUCED = {4: cv2.IMREAD_REDUCED_GRAYSCALE_4, 2: cv2.IMREAD_REDUCED_GRAYSCALE_2, 1: 0}


@dataclass(frozen=True)
class Template:
    """A catalog picture made ready for the check, a whole number of blocks each way."""

    size: Size
    detail: Floats
    chroma: Floats
    inside: NDArray[np.uint8]  # (h, w): 1 on the product, 0 on the backdrop around it


class Face:
    """A stored catalog picture, decoded as far as it is needed."""

    def __init__(self, jpeg: bytes, size: Size) -> None:
        self._jpeg, self.size = jpeg, size
        self._templates: dict[int, Template] = {}

    def template(self, blocks: int = FACE_BLOCKS[-1]) -> Template:
        if blocks not in self._templates:
            size = in_blocks(self.size, blocks)
            spare = min(self.size[0] / size[0], self.size[1] / size[1])
            pixels = resize(self._decode(next((by for by in (4, 2) if spare >= by), 1)), size)
            self._templates[blocks] = Template(size, detail(pixels), cell_chroma(pixels), _inside(pixels))
        return self._templates[blocks]

    @cached_property
    def whole(self) -> Scene:
        return Scene(self._decode(1), self.size)

    def _decode(self, reduced_by: int) -> Pixels:
        pixels = cv2.imdecode(
            np.frombuffer(self._jpeg, np.uint8), _REDUCED[reduced_by] | cv2.IMREAD_COLOR_RGB
        )
        if pixels is None:
            raise CatalogError("the catalog is damaged: a stored picture cannot be decoded")
        return np.asarray(pixels, np.uint8)


@dataclass(frozen=True)
class FaceCheck:
    """Each measure runs from 0 to 1."""

    matrix: Matrix  # the corrected pose
    structure: float  # how well the detail correlates, over the face's visible blocks
    peak: float  # the same for its best blocks, which a hand or a carton's side does not spoil
    conflict: float  # the share that shows other detail, although all around it fits
    hue: float  # how well the hues agree, where both have colour
    visible: float  # the share of the face within the photo


def check_face(scene: Scene, face: Face, matrix: Matrix) -> FaceCheck:
    """`matrix` takes the catalog picture's pixels to the scene's."""
    room = area(transform(matrix, corners(face.size))) / BLOCK**2
    template = face.template(next((count for count in FACE_BLOCKS if count >= room), FACE_BLOCKS[-1]))
    size = template.size
    pose = matrix @ rescaling(size, face.size)
    for reach in REACHES:
        warped = scene.warp(pose, size, reach)
        blocks = match_blocks(template.detail, detail(warped))
        pose, seen = _corrected(
            pose, blocks.centres, blocks.shifts, blocks.correlation, blocks.texture, size, scene.size
        )

    weights = seen * blocks.texture
    fit = (blocks.correlation * seen).reshape(size[1] // BLOCK, -1)
    counted = weights.sum() + IMAGINED_BLOCKS
    return FaceCheck(
        matrix=pose @ rescaling(face.size, size),
        structure=float(weights @ blocks.correlation**2 / counted),
        peak=float(np.sort(weights * blocks.correlation)[-max(len(weights) // 6, 3) :].mean()),
        conflict=float((weights * blocks.other_texture) @ _enclosed_misfit(fit) / counted),
        hue=hue_agreement(template.chroma, cell_chroma(warped, blocks, reach), _colour_trust(template, fit)),
        visible=float(seen.mean()),
    )


@brief_kernel
def _enclosed_misfit(fit: NDArray[np.float64]) -> NDArray[np.float64]:
    """How far each block falls short of the best on all four sides of it.

    What hides a product reaches in from an edge. Another picture within the same frame does not.
    """
    rows, columns = fit.shape
    misfit = np.empty(fit.size)
    for y in range(rows):
        for x in range(columns):
            above = below = left = right = fit[y, x]
            for row in range(rows):
                above, below = max(above, fit[min(row, y), x]), max(below, fit[max(row, y), x])
            for column in range(columns):
                left, right = max(left, fit[y, min(column, x)]), max(right, fit[y, max(column, x)])
            misfit[y * columns + x] = (min(above, below, left, right) ** 3 - fit[y, x] ** 3) ** 2
    return misfit


def _colour_trust(template: Template, fit: NDArray[np.float64]) -> Floats:
    """For each cell: colour counts on the product, and the more the better its block fits."""
    return per_cell(template.inside, template.size) * per_cell(fit**2, template.size)


@brief_kernel
def _corrected(
    pose: Matrix,
    centres: Points,
    shifts: Points,
    correlation: NDArray[np.float64],
    texture: NDArray[np.float64],
    size: Size,
    scene: Size,
) -> tuple[Matrix, NDArray[np.bool_]]:
    """Also says which blocks lie in the scene. In a second fit, those that slid their own way count less."""
    found = apply_to_all(pose, centres + shifts)
    seen, trust = np.empty(len(found), np.bool_), np.empty(len(found))
    for i in range(len(found)):
        seen[i] = 0 <= found[i, 0] < scene[0] and 0 <= found[i, 1] < scene[1]
        trust[i] = seen[i] * texture[i] * max(correlation[i] - CHANCE_CORRELATION, 0) ** 2
    moved = refit(pose, centres, found, trust, *size)
    back = apply_to_all(inverse(moved), found)
    for i in range(len(found)):
        trust[i] /= 1 + (back[i, 0] - centres[i, 0]) ** 2 + (back[i, 1] - centres[i, 1]) ** 2
    moved = refit(moved, centres, found, trust, *size)
    return (moved if is_plausible(moved, *size) else pose), seen


def _inside(pixels: Pixels) -> NDArray[np.uint8]:
    """The convex hull of all that is not backdrop, so that a white carton keeps its white."""
    backdrop = np.sort(pixels[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)[2].astype(np.float64)
    if not is_backdrop(backdrop):
        return np.ones(pixels.shape[:2], np.uint8)
    inside = np.zeros(pixels.shape[:2], np.uint8)
    shapes = cv2.findContours(foreground(pixels, backdrop), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if shapes:
        cv2.fillConvexPoly(inside, cv2.convexHull(np.concatenate(shapes)), (1,))
    return np.asarray(cv2.erode(inside, np.ones((CELL, CELL), np.uint8), anchor=(0, 0)), np.uint8)
