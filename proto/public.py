"""The public service as both its ends see it: its methods, and what travels in its streams."""

from dataclasses import dataclass

from packshot.proto.requests import Service, Upload
from packshot.proto.results import CatalogStats, Committed, RowFailure
from packshot.proto.rpc import methods_of, path_of
from packshot.proto.v1 import catalog_pb2
from packshot.proto.wire import Packer


@dataclass(frozen=True)
class FilePart:
    content: bytes


_CATALOG = catalog_pb2.DESCRIPTOR.services_by_name["Catalog"]

METHODS = methods_of(_CATALOG, Service)
INGEST, BACKUP, RESTORE = (
    path_of(_CATALOG.methods_by_name[name]) for name in ("Ingest", "Backup", "Restore")
)

UPLOAD = Packer(Upload, catalog_pb2.Upload)
COMMITTED = Packer(Committed, catalog_pb2.Committed)
ROW_FAILURE = Packer(RowFailure, catalog_pb2.RowFailure)
FILE_PART = Packer(FilePart, catalog_pb2.FilePart)
STATS = Packer(CatalogStats, catalog_pb2.CatalogStats)
