"""What the client sends, and the service that answers it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeAlias

from packshot.proto.results import Box, CatalogStats, IngestReport, Metadata, Product, SearchResult

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A file's bytes, or (height, width, 3) RGB pixels.
ImageData: TypeAlias = "bytes | NDArray[np.uint8]"


@dataclass(frozen=True)
class SearchOptions:
    top: int = 5


@dataclass(frozen=True)
class NewImage:
    data: ImageData
    source: str = ""
    box: Box | None = None  # index only this part, in pixels of the image as displayed


@dataclass(frozen=True)
class Row:
    """One image of one product, from a folder or a manifest."""

    origin: str  # see RowFailure.origin
    product_id: str
    image: str  # an absolute path
    box: Box | None = None
    metadata: Metadata = field(default_factory=dict)


class Service(Protocol):
    """A whole catalog. It validates its arguments, and is safe across threads."""

    def search(self, image: ImageData, options: SearchOptions) -> SearchResult: ...

    def add(
        self, product_id: str, images: Sequence[NewImage], metadata: Metadata, replace: bool
    ) -> Product:
        """Add images and metadata to a product, new or not. `replace` first drops what it had."""

    def ingest(self, rows: Sequence[Row], advance: Callable[[int], None]) -> IngestReport:
        """Load the good rows and report the bad ones. `advance(n)` says that n more are done."""

    def get(self, product_id: str) -> Product | None: ...

    def picture(self, product_id: str, image_id: str) -> bytes | None:
        """The stored picture of one image, as a JPEG."""

    def delete(self, product_id: str) -> bool:
        """Remove a product with its images. False if there was none."""

    def stats(self) -> CatalogStats: ...

    def close(self) -> None: ...
