"""How people call Packshot. A name is imported at its first use, so that a command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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
        OverloadedError,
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
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for home in ("proto.errors", "proto.results", "client.client", "client.upkeep"):
                if hasattr(module := import_module(f"packshot.{home}"), name):
                    return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]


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
    "OverloadedError",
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
