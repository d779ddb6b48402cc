"""What a search has learned about one catalog image."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from packshot.shards.interface import StoredImage
from packshot.vision.face import Face, FaceCheck
from packshot.vision.geometry import Points
from packshot.vision.variants import Shortfall


@dataclass(frozen=True, eq=False)
class Entry:
    """A catalog image, fetched once for a search."""

    product_id: str
    stored: StoredImage

    @property
    def key(self) -> tuple[str, str]:
        return self.product_id, self.stored.record.image_id

    @cached_property
    def face(self) -> Face:
        return Face(self.stored.record.picture, self.stored.record.size)


@dataclass(frozen=True)
class Likeness:
    """Cosines between the model's embeddings of the catalog image and of the photo."""

    overall: float  # with the whole photo and its middle
    distinct: float  # the same, after removing what the whole shortlist has in common
    rectified: float  # with the located product seen straight on, or `overall` if none was located
    extra: dict = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Evidence:
    entry: Entry
    scanned: float = 0  # its score in the scan
    inliers: float = 0
    check: FaceCheck | None = None
    outline: Points | None = None  # (4, 2), in pixels from the photo's top-left corner; set with `check`
    shortfall: Shortfall = field(default_factory=Shortfall)
    likeness: Likeness | None = None


def area(outline: Points) -> float:
    return float(cv2.contourArea(outline.astype(np.float32)))


def overlap(first: Points, second: Points) -> float:
    """How much of the smaller outline lies within the other, 0 to 1."""
    shared, _ = cv2.intersectConvexConvex(first.astype(np.float32), second.astype(np.float32))
    return float(shared) / max(min(area(first), area(second)), 1e-9)
