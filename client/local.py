"""The service for a catalog in a folder of this machine. The first write creates the catalog."""

import builtins
import functools
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from packshot.cluster.layout import check_embedded_use
from packshot.proto.errors import CatalogError, CatalogNotFoundError
from packshot.proto.filters import Filter
from packshot.proto.requests import CatalogOptions, ImageData, NewImage, Removal, Row, SearchOptions, Service
from packshot.proto.results import CatalogStats, IngestReport, Metadata, Product, SearchResult


class LocalService:
    def __init__(self, path: Path, options: CatalogOptions) -> None:
        self._path = path
        self._options = options
        self._lock = threading.Lock()
        self._coordinator: Service | None = None
        self._closed = False
        with suppress(CatalogNotFoundError):
            self._catalog()  # so that a damaged catalog is reported when it is opened

    def search(self, image: ImageData, options: SearchOptions) -> SearchResult:
        return self._catalog().search(image, options)

    def add(self, product_id: str, images: Sequence[NewImage], metadata: Metadata, replace: bool) -> Product:
        if self._coordinator is None:  # a refused product must not leave an empty catalog behind
            from packshot.cluster.checks import check_metadata, check_product_id
            from packshot.cluster.records import picture_of

            check_product_id(product_id)
            check_metadata(metadata)
            for image in images:
                picture_of(image)
        return self._catalog(create=True).add(product_id, images, metadata, replace)

    def ingest(self, rows: Sequence[Row], advance: Callable[[int], None]) -> IngestReport:
        return self._catalog(create=True).ingest(rows, advance)

    def get(self, product_id: str) -> Product | None:
        return self._catalog().get(product_id)

    def picture(self, product_id: str, image_id: str) -> bytes | None:
        return self._catalog().picture(product_id, image_id)

    def list(self, after: str | None, limit: int, filter: Filter | None) -> builtins.list[Product]:
        return self._catalog().list(after, limit, filter)

    def update(self, product_id: str, metadata: Metadata, replace: bool) -> Product | None:
        return self._writable().update(product_id, metadata, replace)

    def prune(self, removals: Sequence[Removal]) -> None:
        self._writable().prune(removals)

    def delete(self, product_id: str) -> bool:
        return self._writable().delete(product_id)

    def stats(self) -> CatalogStats:
        return self._catalog().stats()

    def backup(self, path: Path) -> int:
        from packshot.cluster.backup import back_up_folder

        return back_up_folder(self._path, self.stats().shards, path)

    def restore(self, path: Path) -> None:
        from packshot.cluster.backup import restore_folder

        restore_folder(path, self._path, self._options)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            coordinator, self._coordinator = self._coordinator, None
        if coordinator is not None:
            coordinator.close()

    def _writable(self) -> Service:
        check_embedded_use(self._path, writing=True)
        return self._catalog()

    def _catalog(self, create: bool = False) -> Service:
        with self._lock:
            if self._closed:
                raise CatalogError("the client is closed")
            if create or self._coordinator is None:
                check_embedded_use(self._path, writing=create)
            if self._coordinator is None:
                from packshot.cluster.coordinator import Coordinator
                from packshot.cluster.renewing import renewing

                announce_compilation()
                self._coordinator = renewing(
                    Coordinator.open(self._path, create=create, options=self._options),
                    self._path,
                    functools.partial(Coordinator.open, self._path, create=False),
                )
            return self._coordinator


@functools.cache
def announce_compilation() -> None:
    """Log one warning if a kernel has to be compiled, which would otherwise look like a hang."""
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, compilation: Any) -> None:
            if not self.announced and compilation.data["dispatcher"].__module__.startswith("packshot."):
                self.announced = True
                logging.getLogger("packshot").warning(
                    "Compiling Packshot's kernels for this machine. This can take a minute, and happens once."
                )

        def on_end(self, compilation: Any) -> None:
            pass

    event.register("numba:compile", Announcer())  # type: ignore[no-untyped-call]
