"""The pictures of a photo that the model is shown."""

import cv2
import numpy as np

from packshot.vision.cutout import Cutout
from packshot.vision.face import Face
from packshot.vision.geometry import Matrix
from packshot.vision.resize import Pixels, rescaling, scaled_size
from packshot.vision.scene import Scene

SIDE = 224  # px, as most models take
MIDDLE = 0.6  # of each side: people aim at what they mean


def whole_and_middle(photo: Cutout) -> list[Pixels]:
    pixels = photo.at(scaled_size(photo.size, SIDE / MIDDLE / max(photo.size)))
    height, width = pixels.shape[:2]
    left, top = (int(side * (1 - MIDDLE) / 2) for side in (width, height))
    return [pixels, np.ascontiguousarray(pixels[top : height - top, left : width - left])]


def rectified(scene: Scene, face: Face, matrix: Matrix) -> Pixels:
    """The located product straight on and cut out on white, as its packshot shows it."""
    size = scaled_size(face.size, SIDE / max(face.size))
    pixels = scene.warp(matrix @ rescaling(size, face.size), size)
    pixels[cv2.resize(face.template().inside, size, interpolation=cv2.INTER_NEAREST) == 0] = 255
    return pixels
