"""Hessian-Affine regions, from Perdoch's detector in `pyhesaff` (the `hessian-affine` extra).

The library's descriptors are upright, and its option to turn them matches almost nothing across a quarter
turn. So each ellipse is warped to a circle here, and gets its direction and RootSIFT from `descriptors.py`.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import CatalogError
from packshot.vision.descriptors import Floats, describe

MEASURED_SIGMAS = 3 * math.sqrt(3)  # the radius of the library's ellipses
PATCH_SIGMA = 1.5  # px of a patch for one sigma of its blob
PATCH_SIDE = 39  # px; holds the descriptor's square at any angle
PATCH_BLUR = 0.7  # px


def library() -> Any:
    try:
        import pyhesaff
    except ImportError as error:
        raise CatalogError(f"Hessian-Affine features need `pip install pyhesaff`: {error}") from error
    return pyhesaff


def find_ellipses(grey: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    """Centres (n, 2), and the maps (n, 2, 2) from the unit circle to each blob's ellipse of one sigma."""
    x, y, a, c, d, _ = library().detect_feats_in_image(grey, patchSize=9)[0].T  # its patches go unused
    shapes = np.stack([a, np.zeros_like(a), c, d], axis=1).reshape(-1, 2, 2) / np.float32(MEASURED_SIGMAS)
    return np.stack([x, y], axis=1), shapes


def describe_ellipses(grey: NDArray[np.uint8], centres: Floats, shapes: Floats) -> tuple[Floats, Floats]:
    """Keypoints as in `Features`, each the circle of its ellipse's area, and their descriptors."""
    sigmas = np.sqrt(np.linalg.det(shapes))
    blobs = np.full((len(centres), 4), PATCH_SIGMA, np.float32)
    blobs[:, 0] = PATCH_SIDE // 2
    blobs[:, 1] = PATCH_SIDE // 2 + PATCH_SIDE * np.arange(len(blobs))
    found, descriptors = describe(_round_patches(grey, centres, shapes, sigmas)[None], blobs)
    own = (found[:, 1] // PATCH_SIDE).astype(int)
    along = np.einsum("nij,jn->in", shapes[own], [np.cos(found[:, 3]), np.sin(found[:, 3])])
    angles = np.arctan2(along[1], along[0]) % (2 * np.pi)
    return np.column_stack([centres[own], 2 * sigmas[own], angles]).astype(np.float32), descriptors


def _round_patches(grey: NDArray[np.uint8], centres: Floats, shapes: Floats, sigmas: Floats) -> Floats:
    """(n * PATCH_SIDE, PATCH_SIDE): one patch below the other."""
    octaves = np.log2(sigmas / PATCH_SIGMA).clip(0).astype(int)
    pyramid = [grey.astype(np.float32)]
    for _ in range(octaves.max()):
        pyramid.append(np.asarray(cv2.pyrDown(pyramid[-1]), np.float32))
    linear = shapes / PATCH_SIGMA
    shifts = centres - linear.sum(axis=2) * (PATCH_SIDE // 2)
    maps = np.dstack([linear, shifts]) / 2.0 ** octaves[:, None, None]
    size, flags = (PATCH_SIDE, PATCH_SIDE), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patches = [
        cv2.warpAffine(pyramid[octave], matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        for octave, matrix in zip(octaves, maps, strict=True)
    ]
    return np.asarray(cv2.GaussianBlur(np.concatenate(patches), (5, 5), PATCH_BLUR), np.float32)
