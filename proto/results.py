"""What the client returns. Coordinates are pixels of the photo as a viewer displays it, at full size."""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["match", "ambiguous", "no_match"]
Metadata = dict[str, Any]  # JSON values only
Point = tuple[float, float]
Box = tuple[float, float, float, float]  # x1, y1, x2, y2
Outline = tuple[Point, Point, Point, Point]  # the packshot's top-left corner first, then clockwise


@dataclass(frozen=True)
class Candidate:
    product_id: str
    image_id: str  # the product's image that matched best
    score: float  # ranks the candidates of one search
    confidence: float  # 0 to 1: how likely it is that this product is in the photo
    box: Box | None  # clipped to the photo; None when the product could not be located
    outline: Outline | None  # may reach past the photo's edges
    metadata: Metadata


@dataclass(frozen=True)
class SearchResult:
    status: Status
    candidates: list[Candidate]  # best first, one per product, whatever the status
    timings_ms: dict[str, float] = field(default_factory=dict)  # per stage, and "total"
    objects: list[Candidate] = field(default_factory=list)  # with all_objects: every recognised instance
    response_ratio: float | None = None  # "regional" and "sparcl": the share of the catalog retrieved
    missing_shards: list[int] = field(default_factory=list)  # with partial: those that did not answer

    @property
    def best(self) -> Candidate | None:
        """The recognised product, or None unless the status is "match"."""
        return self.candidates[0] if self.status == "match" else None


@dataclass(frozen=True)
class ProductImage:
    image_id: str  # a hash of the file's content and the indexed part
    source: str  # where it came from; empty for a picture that was passed in memory


@dataclass(frozen=True)
class Product:
    product_id: str
    metadata: Metadata
    images: list[ProductImage]


@dataclass(frozen=True)
class RowFailure:
    origin: str  # for people: "products.csv, line 7", or a file's path
    product_id: str
    image: str
    cause: str


@dataclass(frozen=True)
class RowWarning:
    """The row was loaded, but its product will be hard to recognise by this image."""

    origin: str
    product_id: str
    image: str
    cause: str


@dataclass(frozen=True)
class Duplicate:
    """Products that a photo cannot tell apart, because they have the same image."""

    product_ids: list[str]
    sources: list[str]  # of that image, for each of them
    identical: bool = True  # the files are; otherwise they only look alike


@dataclass(frozen=True)
class Receipt:
    """What became of one row."""

    image_id: str = ""  # empty if it failed
    failure: str = ""
    warning: str = ""
    unchanged: bool = False  # the product had this image already
    updated: bool = False  # with such an image: the product's metadata changed


@dataclass(frozen=True)
class Committed:
    receipts: list[Receipt]  # for the next rows, which are on disk or have failed for good


@dataclass(frozen=True)
class IngestReport:
    images: int  # rows that are now in the catalog, new or not
    products: int  # distinct products among them
    failures: list[RowFailure]
    seconds: float
    unchanged: int = 0  # of `images`: those that the catalog had already
    updated: int = 0  # products that got new metadata with an unchanged image
    removed: list[str] = field(default_factory=list)  # with sync: products that have left the sources
    trimmed: int = 0  # with sync: products that lost an image or a field
    warnings: list[RowWarning] = field(default_factory=list)
    duplicates: list[Duplicate] = field(default_factory=list)  # among the rows


@dataclass(frozen=True)
class CatalogStats:
    products: int
    images: int
    shards: int
    segments: int
    disk_bytes: int


@dataclass(frozen=True)
class CheckReport:
    folders: int  # of shards and replicas
    products: int  # in the sound ones
    images: int
    faults: list[str]  # empty if all is well
