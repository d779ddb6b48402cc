"""How people call Packshot. Importing this loads no NumPy, Pillow, OpenCV or numba."""

from packshot.client.client import Client
from packshot.proto.errors import (
    AccessError,
    BackupError,
    CatalogError,
    CatalogNotFoundError,
    DeadlineError,
    ImageError,
    InvalidArgumentError,
    ManifestError,
    PackshotError,
    ShardUnavailableError,
    UnavailableError,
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
    "AccessError",
    "BackupError",
    "Candidate",
    "CatalogError",
    "CatalogNotFoundError",
    "CatalogStats",
    "Client",
    "DeadlineError",
    "ImageError",
    "IngestReport",
    "InvalidArgumentError",
    "ManifestError",
    "PackshotError",
    "Product",
    "ProductImage",
    "RowFailure",
    "SearchResult",
    "ShardUnavailableError",
    "UnavailableError",
]
