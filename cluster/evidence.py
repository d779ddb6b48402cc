"""What a search has learned about one catalog image."""

from dataclasses import dataclass, field
from functools import cached_property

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
