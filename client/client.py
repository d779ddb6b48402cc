"""The Python interface: it turns what people pass into requests for a `Service`."""

import builtins
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Self

from packshot.client.images import ImageLike, PathLike, check_image_file, full_path, naming, read_image
from packshot.client.interrupts import interruptible
from packshot.client.local import LocalService
from packshot.client.paging import each_product
from packshot.client.progress import Progress
from packshot.proto.errors import InvalidArgumentError
from packshot.proto.filters import Filter
from packshot.proto.requests import MAX_REMOVAL, CatalogOptions, Kernel, Method, NewImage, SearchOptions
from packshot.proto.results import (
    Box,
    CatalogStats,
    Duplicate,
    IngestReport,
    Metadata,
    Product,
    SearchResult,
)

if TYPE_CHECKING:
    from packshot.client.remote import RemoteService


class Client:
    """A catalog of products. Make one with `open` or `connect`; it is safe to share between threads."""

    def __init__(self, service: LocalService | RemoteService, folder: Path | None = None) -> None:
        self._service = service
        self._folder = folder  # of an embedded catalog

    @classmethod
    @interruptible
    def open(
        cls,
        folder: PathLike,
        shards: int | None = None,
        *,
        preset: str | None = None,
        model: str | None = None,
        vocabulary: PathLike | None = None,
    ) -> Self:
        """Use the catalog in `folder`, in this process.

        If there is none, the first `add` or `ingest` creates it, with these options; until then
        every other call raises CatalogNotFoundError.
        """
        path = Path(folder).expanduser().resolve()
        options = CatalogOptions(shards, preset, model, None if vocabulary is None else Path(vocabulary))
        return cls(LocalService(path, options), path)

    @classmethod
    @interruptible
    def connect(
        cls,
        address: str | Iterable[str],
        *,
        key: str | None = None,
        tls: bool | PathLike = False,
        timeout: float = 120,
        retry: float = 15,
    ) -> Self:
        """Use the catalog of a server, "host:port". With several, the next takes over when one fails.

        `key` is by default the variable PACKSHOT_KEY. `tls` is True, or the PEM certificate to trust.
        A call may take `timeout` seconds, except `ingest`, `backup` and `restore`, which have no limit.
        While a server or a replica restarts, a call is tried again for `retry` seconds.
        """
        from packshot.client.remote import RemoteService, trust_in

        listed = [address] if isinstance(address, str) else address
        addresses = [each for several in listed for each in several.split(",")]
        key = os.environ.get("PACKSHOT_KEY") if key is None else key
        return cls(RemoteService(addresses, key and key.strip(), trust_in(tls), timeout, retry))

    @interruptible
    def search(
        self,
        image: ImageLike,
        top: int = SearchOptions.top,
        *,
        filter: Filter | None = None,
        method: Method = SearchOptions.method,
        all_objects: bool = False,
        region: Box | None = None,
        partial: bool = False,
        verify: bool = SearchOptions.verify,
        kernel: Kernel = SearchOptions.kernel,
        regions: int = SearchOptions.regions,
        theta: float = SearchOptions.theta,
    ) -> SearchResult:
        """Find the product in a photo. The result has at most `top` candidates.

        `filter`, such as {"brand": "Arla"}, searches only the products whose metadata pass it.
        `all_objects` also finds every recognised instance, and `region` searches only that box.
        `partial` accepts an answer without the shards that are down, which `missing_shards` then lists.
        The last four are the settings of method="regional".
        """
        options = SearchOptions(
            top=top,
            filter=filter,
            method=method,
            all_objects=all_objects,
            region=None if region is None else _four_numbers(region),
            partial=partial,
            verify=verify,
            kernel=kernel,
            regions=regions,
            theta=theta,
        )
        with naming(image):
            return self._service.search(read_image(image), options)

    @interruptible
    def ingest(
        self,
        source: PathLike | Iterable[PathLike],
        progress: Progress = False,
        *,
        columns: Mapping[str, str] | None = None,
        sync: bool = False,
        max_removal: float = MAX_REMOVAL,
        dry_run: bool = False,
        failed: PathLike | None = None,
    ) -> IngestReport:
        """Load folders, manifests or single pictures. Bad rows are in the report; the good ones load.

        Images that the catalog has already are skipped. If a source cannot be read at all, this raises
        ManifestError and loads nothing.

        `progress` is True for a bar on standard error, or a function of (done, total). `columns` maps our
        names to a manifest's headers. `sync` also removes what has left the sources, but raises
        SyncRefusedError if that is more than the share `max_removal` of the catalog. `dry_run` checks and
        reports without changing the catalog. `failed` names a file for the bad rows, to ingest again.
        """
        from packshot.client.loading import LoadOptions, load

        sources = list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
        if not sources or not all(isinstance(each, str | os.PathLike) for each in sources):
            raise InvalidArgumentError("ingest takes one or more paths of folders or manifests")
        options = LoadOptions(progress, columns, sync, max_removal, dry_run, Path(failed) if failed else None)
        return load(self._service, [Path(each) for each in sources], self._folder, options)

    @interruptible
    def add(
        self,
        product_id: str,
        image: ImageLike | builtins.list[ImageLike] | tuple[ImageLike, ...],
        metadata: Metadata | None = None,
        box: Box | None = None,
        replace: bool = False,
    ) -> Product:
        """Add one image or a list of them to a product, new or not, and return the product.

        `box` indexes only that part of a single image. `replace` first drops what the product had.
        """
        pictures = list(image) if isinstance(image, list | tuple) else [image]
        if not pictures:
            raise InvalidArgumentError("add needs at least one image")
        if box is not None:
            if len(pictures) > 1:
                raise InvalidArgumentError("a box belongs to one image: add the images one at a time")
            box = _four_numbers(box)
        images = []
        for picture in pictures:
            source = full_path(picture) if isinstance(picture, str | os.PathLike) else ""
            with naming(picture):
                if source and len(pictures) > 1:
                    check_image_file(source)  # here it is still known which of them is bad
                images.append(NewImage(read_image(picture), source, box))
        with naming(pictures[0]) if len(pictures) == 1 else nullcontext():
            return self._service.add(product_id, images, {} if metadata is None else metadata, replace)

    @interruptible
    def get(self, product_id: str) -> Product | None:
        """The product's metadata and images, or None if it is not in the catalog."""
        return self._service.get(product_id)

    @interruptible
    def picture(self, product_id: str, image_id: str) -> bytes | None:
        """The catalog's copy of one image as a JPEG, or None if there is no such image."""
        return self._service.picture(product_id, image_id)

    @interruptible
    def update(self, product_id: str, metadata: Metadata, replace: bool = False) -> Product | None:
        """Set metadata fields, and drop those set to None. `replace` drops all the others too.

        Returns the product, or None if it is not in the catalog.
        """
        return self._service.update(product_id, metadata, replace)

    @interruptible
    def delete(self, product_id: str) -> bool:
        """Remove a product with its images. False if there was none."""
        return self._service.delete(product_id)

    @interruptible
    def duplicates(self, similar: bool = False, progress: Progress = False) -> builtins.list[Duplicate]:
        """Products that have the same file. `similar` adds those that look alike, at one search an image."""
        from packshot.client.duplicates import find_duplicates

        return find_duplicates(self._service, similar, progress)

    def products(
        self, filter: Filter | None = None, *, after: str | None = None, limit: int | None = None
    ) -> Iterator[Product]:
        """Like `list`, but with only one page of them in memory."""
        return each_product(self._service, filter, after, limit)

    def list(
        self, filter: Filter | None = None, *, after: str | None = None, limit: int | None = None
    ) -> builtins.list[Product]:
        """The products in the order of their ids: all, or the first `limit` whose ids come `after` one."""
        return list(self.products(filter, after=after, limit=limit))

    @interruptible
    def stats(self) -> CatalogStats:
        return self._service.stats()

    @interruptible
    def backup(self, file: PathLike) -> int:
        """Save the catalog in a file of this machine, while it is in use. Returns how many products."""
        return self._service.backup(Path(file))

    @interruptible
    def restore(self, file: PathLike) -> CatalogStats:
        """Load a backup: into a folder that has no catalog yet, or into a server's empty catalog."""
        self._service.restore(Path(file))
        return self.stats()

    @interruptible
    def close(self) -> None:
        self._service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _four_numbers(box: Box) -> Box:
    try:
        x1, y1, x2, y2 = map(float, box)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"a box is four numbers, (x1, y1, x2, y2), not {box!r}") from error
    return x1, y1, x2, y2
