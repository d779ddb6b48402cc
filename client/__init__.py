"""How people call Packshot. Importing this loads no NumPy, Pillow, OpenCV or numba."""

from packshot.client.client import Client
from packshot.client.upkeep import check, reindex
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
    SyncRefusedError,
    UnavailableError,
)
from packshot.proto.results import (
    Candidate,
    CatalogStats,
    CheckReport,
    Duplicate,
    IngestReport,
    Product,
    ProductImage,
    RowFailure,
    RowWarning,
    SearchResult,
)

__all__ = [
    "AccessError",
    "BackupError",
    "Candidate",
    "CatalogError",
    "CatalogNotFoundError",
    "CatalogStats",
    "CheckReport",
    "Client",
    "DeadlineError",
    "Duplicate",
    "ImageError",
    "IngestReport",
    "InvalidArgumentError",
    "ManifestError",
    "PackshotError",
    "Product",
    "ProductImage",
    "RowFailure",
    "RowWarning",
    "SearchResult",
    "ShardUnavailableError",
    "SyncRefusedError",
    "UnavailableError",
    "check",
    "reindex",
]
