"""The part of a photo that is searched, at any size."""

import math

import numpy as np

from packshot.proto.errors import InvalidArgumentError
from packshot.vision.decode import Photo
from packshot.vision.resize import Pixels, Size, resize, size_of


class Cutout:
    def __init__(self, photo: Photo, box: tuple[float, float, float, float] | None = None) -> None:
        self._photo = photo
        edges = np.clip(np.array(box or (0, 0, *photo.size), np.float64), 0, photo.size * 2)
        if not (edges[2:] - edges[:2] >= 1).all():
            width, height = photo.size
            raise InvalidArgumentError(f"the box {box} holds no part of the {width} x {height} image")
        left, top, right, bottom = (math.floor(edge + 0.5) for edge in edges)
        self.origin = left, top
        self.size: Size = right - left, bottom - top

    def at_least(self, longest_side: int) -> Pixels:
        """As it is cheapest to decode, and never enlarged."""
        pixels = self._photo.pixels(math.ceil(longest_side * max(self._photo.size) / max(self.size)))
        scale = np.divide(size_of(pixels), self._photo.size)
        left, top = (scale * self.origin).astype(int)
        width, height = np.maximum(np.rint(self.size * scale), 1).astype(int)
        return pixels[top : top + height, left : left + width]

    def at(self, size: Size) -> Pixels:
        return resize(self.at_least(max(size)), size)
