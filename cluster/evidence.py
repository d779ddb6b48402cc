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
class Placement:
    """Where the image lies in the photo, by a pose that is no chance."""

    inliers: float
    check: FaceCheck
    outline: Points  # (4, 2), in pixels from the photo's top-left corner
    share: float  # of the photo that it covers


@dataclass(frozen=True)
class Likeness:
    """Cosines between the catalog image and the photo: of the model's embeddings, but for `colours`."""

    overall: float  # with the whole photo and its middle, averaged over the product's best images
    distinct: float  # the same for this image, after removing what the whole shortlist has in common
    focused: float  # with the located product seen straight on, if there is one
    colours: float  # of the histograms of colour words, in the photo's middle
    outline: Points  # the photo or its middle, whichever is more like the image


@dataclass(frozen=True, eq=False)
class Evidence:
    entry: Entry
    scanned: float = 0  # its score in the scan
    placement: Placement | None = None
    shortfall: Shortfall = field(default_factory=Shortfall)
    likeness: Likeness | None = None

    @property
    def located(self) -> Placement:
        """For evidence that is known to have a placement."""
        assert self.placement is not None
        return self.placement
