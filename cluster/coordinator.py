"""The coordinator: a whole catalog as one service, over shards that may be anywhere."""

import builtins
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from packshot.cluster import cascade, uploads
from packshot.cluster.catalog import open_shards, read_values
from packshot.cluster.checks import check_metadata, check_options, check_page, check_product_id
from packshot.cluster.consignment import Consignment
from packshot.cluster.filtering import check_fields, narrowed
from packshot.cluster.ingestion import Outcome
from packshot.cluster.inquiry import Index
from packshot.cluster.paper_search import search_by_paper
from packshot.cluster.records import Recorder
from packshot.cluster.shard_set import ShardSet
from packshot.cluster.weights import WordWeights
from packshot.proto.errors import InvalidArgumentError
from packshot.proto.filters import Filter
from packshot.proto.requests import CatalogOptions, ImageData, NewImage, Removal, Row, SearchOptions, Upload
from packshot.proto.results import (
    CatalogStats,
    Committed,
    IngestReport,
    Metadata,
    Product,
    ProductImage,
    SearchResult,
)
from packshot.shards.interface import Amend, Delete, Put, Shard
from packshot.vision.decode import Photo


class Coordinator:
    """Implements `Service`. It holds nothing that it cannot read again from the shards."""

    def __init__(self, shards: Sequence[Shard], recorder: Recorder | None = None) -> None:
        self.shards = list(shards)
        self._set = ShardSet(shards)
        self.recorder = recorder or Recorder(read_values(self._set))
        self.vocabulary = self.recorder.vocabulary
        self._weights = WordWeights(self._set, self.vocabulary.words)
        self.index = Index(
            self._set, self._weights, self.recorder.codebook, self.recorder.model, self.recorder.signer
        )

    @classmethod
    def open(cls, path: Path, *, create: bool, options: CatalogOptions | None = None) -> Coordinator:
        """Over the shards in a folder. `options` shape a new catalog, and must fit an existing one."""
        shards = open_shards(path, create, options or CatalogOptions())
        try:
            return cls(shards)
        except BaseException:
            ShardSet(shards).close()
            raise

    def search(self, image: ImageData, options: SearchOptions) -> SearchResult:
        check_options(options)
        index = self.index
        if options.filter:
            index = dataclasses.replace(index, shards=narrowed(self._set, options.filter))
        if options.method != "auto":
            return search_by_paper(index, self.recorder, Photo(image), options)
        return cascade.search(index, Photo(image), options)

    def add(self, product_id: str, images: Sequence[NewImage], metadata: Metadata, replace: bool) -> Product:
        check_product_id(product_id)
        check_metadata(metadata)
        if not images:
            raise InvalidArgumentError("a product needs at least one image")
        records = self.recorder.records(images)
        self._set.write([Put(product_id, records, metadata, replace_product=replace)])
        self._weights.refresh_if_stale(len(records))
        added = Product(product_id, metadata, [ProductImage(r.image_id, r.source) for r in records])
        return self.get(product_id) or added  # another writer may have deleted it already

    def ingest(self, rows: Sequence[Row], advance: Callable[[int], None]) -> IngestReport:
        consignment = Consignment(rows, advance)
        consignment.send(lambda upload: upload, self.ingest_uploads)
        return consignment.report()

    def ingest_uploads(self, files: Iterator[Upload]) -> Iterator[Committed]:
        added = 0
        for committed in uploads.ingest_uploads(files, self._set, self._prepare):
            added += sum(not (each.failure or each.unchanged) for each in committed.receipts)
            yield committed
        self._weights.refresh_if_stale(added)

    def get(self, product_id: str) -> Product | None:
        check_product_id(product_id)
        return self._set.owner(product_id).get(product_id)

    def picture(self, product_id: str, image_id: str) -> bytes | None:
        check_product_id(product_id)
        [stored] = self._set.owner(product_id).fetch([(product_id, image_id)])
        return stored.record.picture if stored else None

    def update(self, product_id: str, metadata: Metadata, replace: bool) -> Product | None:
        check_product_id(product_id)
        check_metadata(metadata)
        kept = {name: value for name, value in metadata.items() if value is not None}
        [existed] = self._set.write([Amend(product_id, kept, replace, sorted(metadata.keys() - kept.keys()))])
        return self.get(product_id) if existed else None

    def prune(self, removals: Sequence[Removal]) -> None:
        writes: list[Amend | Delete] = []
        for each in removals:
            check_product_id(each.product_id)
            amend = Amend(each.product_id, {}, drop_fields=each.fields, drop_images=each.images)
            writes.append(Delete(each.product_id) if each.whole else amend)
        self._set.write(writes)
        self._weights.refresh_if_stale(0)

    def delete(self, product_id: str) -> bool:
        check_product_id(product_id)
        [existed] = self._set.write([Delete(product_id)])
        self._weights.refresh_if_stale(0)
        return existed

    def stats(self) -> CatalogStats:
        each = self._set.ask_all(lambda shard: shard.stats())
        return CatalogStats(
            products=sum(stats.products for stats in each),
            images=sum(stats.images for stats in each),
            shards=len(each),
            segments=sum(stats.segments for stats in each),
            disk_bytes=sum(stats.disk_bytes for stats in each),
        )

    def refresh_weights(self) -> None:
        """Count the words now. Needed only after writing to the shards directly."""
        self._weights.refresh()

    def close(self) -> None:
        self._set.close()

    def _prepare(self, files: Iterator[Upload]) -> Iterator[Outcome]:
        return uploads.prepare_here(files, self.recorder)

    def list(self, after: str | None, limit: int, filter: Filter | None) -> builtins.list[Product]:
        check_page(after, limit, filter)
        if filter:
            check_fields(self._set, filter)
        pages = self._set.ask_all(lambda shard: shard.page(after or "", limit, filter))
        return sorted((each for page in pages for each in page), key=lambda each: each.product_id)[:limit]
