"""What the client sends, and the service that answers it."""

import builtins
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from packshot.proto.filters import Filter
from packshot.proto.results import Box, CatalogStats, IngestReport, Metadata, Product, SearchResult

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A file's bytes, or (height, width, 3) RGB pixels.
ImageData: TypeAlias = "bytes | NDArray[np.uint8]"  # noqa: UP040 (wire.py supplies NumPy to the text)
Method = Literal["auto", "regional", "sparcl"]
Kernel = Literal["hamming", "bow"]

MAX_FILE_BYTES = 256 << 20  # of a picture that is searched or added
MAX_METADATA_BYTES = 1 << 20  # of one product, as JSON
MAX_REMOVAL = 0.25  # by a sync: of the catalog's products, and of its images; a single one may always go
MAX_PAGE = 1000  # products in one call of `list`


@dataclass(frozen=True)
class SearchOptions:
    top: int = 5
    method: Method = "auto"
    all_objects: bool = False  # also find every recognised instance; "auto" only
    region: Box | None = None  # search only this part of the photo; "auto" only
    partial: bool = False  # answer even if some shards cannot be reached
    # The "regional" method's own settings, with the paper's values.
    verify: bool = True
    kernel: Kernel = "hamming"
    regions: int = 30
    theta: float = 40.0
    filter: Filter | None = None  # search only the products whose metadata pass


@dataclass(frozen=True)
class CatalogOptions:
    """How a new catalog is made. None means the default, or whatever an existing catalog has."""

    shards: int | None = None
    preset: str | None = None
    model: str | None = None  # a Hugging Face name, a local folder, or "none"
    vocabulary: Path | None = None  # a file from `packshot train`


@dataclass(frozen=True)
class NewImage:
    data: ImageData
    source: str = ""
    box: Box | None = None  # index only this part, in pixels of the image as displayed
    relative_box: bool = False  # the box is in fractions of the image's width and height instead


@dataclass(frozen=True)
class Row:
    """One image of one product, from a folder or a manifest."""

    origin: str  # see RowFailure.origin
    product_id: str
    image: str  # an absolute path, a URL or an object-store URI
    box: Box | None = None
    metadata: Metadata = field(default_factory=dict)
    relative_box: bool = False  # the box is in fractions of the image's width and height


@dataclass(frozen=True)
class Upload:
    row: Row
    content: bytes  # of the file that the row names

    @property
    def image(self) -> NewImage:
        return NewImage(self.content, self.row.image, self.row.box, self.row.relative_box)


@dataclass(frozen=True)
class Removal:
    """What a product has that its export no longer has."""

    product_id: str
    whole: bool = False  # the product itself; otherwise only these:
    images: Sequence[str] = ()  # by image id
    fields: Sequence[str] = ()


class Service(Protocol):
    """A whole catalog. It validates its arguments, and is safe across threads."""

    def search(self, image: ImageData, options: SearchOptions) -> SearchResult: ...

    def add(self, product_id: str, images: Sequence[NewImage], metadata: Metadata, replace: bool) -> Product:
        """Add images and metadata to a product, new or not. `replace` first drops what it had."""

    def ingest(self, rows: Sequence[Row], advance: Callable[[int], None]) -> IngestReport:
        """Load the good rows and report the bad ones. `advance(n)` says that n more are done."""

    def get(self, product_id: str) -> Product | None: ...

    def picture(self, product_id: str, image_id: str) -> bytes | None:
        """The stored picture of one image, as a JPEG."""

    def update(self, product_id: str, metadata: Metadata, replace: bool) -> Product | None:
        """Set fields, and drop those set to None; `replace` drops all others. None if there is no product."""

    def prune(self, removals: Sequence[Removal]) -> None:
        """Many removals, in one transaction on each shard."""

    def delete(self, product_id: str) -> bool:
        """Remove a product with its images. False if there was none."""

    def stats(self) -> CatalogStats: ...

    def close(self) -> None: ...

    def list(self, after: str | None, limit: int, filter: Filter | None) -> builtins.list[Product]:
        """One page, in the order of the ids."""
