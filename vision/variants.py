"""Telling variants apart: where their pictures differ, which of them does the photo show?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from packshot.vision.blocks import BLOCK, detail, in_blocks, match_blocks
from packshot.vision.face import FACE_BLOCKS, Face
from packshot.vision.geometry import Matrix, area, corners, inverse, transform
from packshot.vision.resize import rescaling
from packshot.vision.scene import Scene
from packshot.vision.tint import cell_chroma, chroma_agreement, per_cell

MOST_BLOCKS = 500  # fine enough to read a year on a label
REACH = 3  # px that a block may slide
# A lead below these arises between two copies of one picture, from compression and resampling.
STRUCTURE_NOISE = 0.1
COLOUR_NOISE = 0.2
LEAST = 0.05  # of one block, or of one per cent of the face: a smaller deficit says little


@dataclass(frozen=True)
class Shortfall:
    """How much of the photo other variants explain better, as a log ratio to the one with the least."""

    structure: float = 0
    colour: float = 0
    kind: int | None = None  # variants that the photo cannot tell apart have the same


def compare_variants(scene: Scene, variants: Sequence[tuple[Face, Matrix]]) -> list[Shortfall]:
    """For pictures that were all located at one place. What they share, or the photo hides, cancels out."""
    face, matrix = variants[0]
    finest = (
        min(
            area(transform(matrix, corners(face.size))),
            *(other.size[0] * other.size[1] for other, _ in variants),
        )
        / BLOCK**2
    )
    size = in_blocks(face.size, int(min(max(finest, FACE_BLOCKS[0]), MOST_BLOCKS)))
    to_scene = matrix @ rescaling(size, face.size)
    photo = scene.warp(to_scene, size)
    cells = per_cell(face.template().inside, size)
    photo_detail, photo_chroma = detail(photo), cell_chroma(photo)
    structure, colour = [], []
    for other, pose in variants:
        pixels = other.whole.warp(inverse(pose) @ to_scene, size, REACH)
        blocks = match_blocks(photo_detail, detail(pixels))
        structure.append(blocks.texture * blocks.correlation**3)
        colour.append(chroma_agreement(cell_chroma(pixels, blocks, REACH), photo_chroma, cells))
    by_structure, same_structure = _behind(np.array(structure), STRUCTURE_NOISE, 1)
    by_colour, same_colour = _behind(np.array(colour), COLOUR_NOISE, 100 / max(float(cells.sum()), 1))
    kinds = (same_structure & same_colour).argmax(axis=1).tolist()
    return [Shortfall(*each) for each in zip(by_structure, by_colour, kinds, strict=True)]


def _behind(
    agreement: NDArray[np.float64], noise: float, unit: float
) -> tuple[list[float], NDArray[np.bool_]]:
    """For each row of (variants, places): its deficit against each place's best, and which rows equal it."""

    def deficit(gaps: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(unit * np.square(np.maximum(gaps - noise, 0)).sum(axis=-1))

    totals = np.log(deficit(agreement.max(axis=0) - agreement) + LEAST)
    return (totals - totals.min()).tolist(), deficit(np.abs(agreement[:, None] - agreement)) < LEAST
