"""How people call Packshot. Importing this loads no NumPy, Pillow, OpenCV or numba."""

from packshot.client.client import Client
from packshot.proto.errors import (
    CatalogError,
    CatalogNotFoundError,
    ImageError,
    InvalidArgumentError,
    ManifestError,
    PackshotError,
)
from packshot.proto.results import (
    Candidate,
    CatalogStats,
    IngestReport,
    Product,
    ProductImage,
    RowFailure,
    SearchResult,
)

__all__ = [
    "Candidate",
    "CatalogError",
    "CatalogNotFoundError",
    "CatalogStats",
    "Client",
    "ImageError",
    "IngestReport",
    "InvalidArgumentError",
    "ManifestError",
    "PackshotError",
    "Product",
    "ProductImage",
    "RowFailure",
    "SearchResult",
]
