"""A shard in this process, stored in one folder."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import CatalogError, InvalidArgumentError
from packshot.proto.filters import Filter
from packshot.proto.results import Product, ProductImage
from packshot.shards import keys
from packshot.shards.interface import (
    ColourQuery,
    FieldSurvey,
    NearestQuery,
    Neighbours,
    RegionalQuery,
    Retrieval,
    ScanQuery,
    ScanResult,
    ShardStats,
    StoredImage,
    Write,
)
from packshot.shards.merge_policy import plan_merge
from packshot.shards.nearest import find_nearest
from packshot.shards.records import ProductRecord, read_image, read_product
from packshot.shards.regional import scan_regions
from packshot.shards.scan import Scanner
from packshot.shards.snapshot import Manifest, Snapshot
from packshot.shards.sparcl import scan_colours
from packshot.shards.store import MAX_WORDS, Store, create_store, open_store, release_store
from packshot.shards.word_counts import count_words
from packshot.shards.writing import apply_writes


class LocalShard:
    """Implements `Shard`. Any number of threads and processes may read and write one folder."""

    def __init__(self, store: Store) -> None:
        self.words = store.words  # the size of the vocabulary
        self.identity = store.environment.identity  # of its file
        self._open_store: Store | None = store
        self._closing = threading.Lock()
        self._scanner = Scanner(store.words)

    @classmethod
    def create(cls, path: Path, words: int, values: Mapping[str, bytes]) -> Self:
        """The shard comes into being with its `values`, or not at all. Raises `ShardExistsError`."""
        if not 1 <= words <= MAX_WORDS:
            raise InvalidArgumentError(f"a vocabulary has 1 to {MAX_WORDS} words, not {words}")
        return cls(create_store(path, words, values))

    @classmethod
    def open(cls, path: Path) -> Self:
        """Raises `CatalogNotFoundError`, and creates nothing, if the folder holds no shard."""
        return cls(open_store(path))

    def write(self, writes: Sequence[Write]) -> list[bool]:
        store = self._store
        found, manifest = apply_writes(store.snapshots, writes)
        if plan_merge(manifest.segments):
            store.merger.wake()
        return found

    def scan(self, query: ScanQuery) -> ScanResult:
        with self._store.filtering.read(query.filter) as snapshot:
            return self._scanner.scan(snapshot, query)

    def scan_regions(self, query: RegionalQuery) -> Retrieval:
        with self._store.filtering.read(query.filter) as snapshot:
            return scan_regions(snapshot, query, self.words)

    def scan_colours(self, query: ColourQuery) -> Retrieval:
        with self._store.filtering.read(query.filter) as snapshot:
            return scan_colours(snapshot, query, self.words)

    def nearest(self, query: NearestQuery) -> Neighbours:
        with self._store.filtering.read(query.filter) as snapshot:
            return find_nearest(snapshot, query)

    def fetch(self, images: Sequence[tuple[str, str]]) -> list[StoredImage | None]:
        with self._store.environment.read() as transaction:
            products = {product_id: read_product(transaction, product_id) for product_id in dict(images)}
            return [
                StoredImage(read_image(transaction, product, image_id, self.words), product.metadata)
                if (product := products[product_id]) and image_id in product.sources
                else None
                for product_id, image_id in images
            ]

    def get(self, product_id: str) -> Product | None:
        return self.get_many([product_id])[0]

    def get_many(self, product_ids: Sequence[str]) -> list[Product | None]:
        with self._store.environment.read() as transaction:
            found = [(product_id, read_product(transaction, product_id)) for product_id in product_ids]
        return [_public(product_id, product) if product else None for product_id, product in found]

    def page(self, after: str, limit: int, filter: Filter | None) -> list[Product]:
        if limit < 1:
            raise InvalidArgumentError("limit must be at least 1")
        return [_public(*each) for each in self._store.filtering.page(after, limit, filter)]

    def survey(self, fields: Sequence[str]) -> list[FieldSurvey]:
        return self._store.filtering.survey(fields)

    def value(self, name: str) -> bytes | None:
        with self._store.environment.read() as transaction:
            stored = transaction.get(keys.value(name))
            return None if stored is None else bytes(stored)

    def word_counts(self) -> NDArray[np.int64]:
        with self._store.snapshots.read() as snapshot:
            return count_words(snapshot, self.words)

    def stats(self) -> ShardStats:
        environment = self._store.environment
        with environment.read() as transaction:
            manifest = Manifest.read(transaction)
        images = sum(info.live for info in manifest.segments)
        return ShardStats(manifest.products, images, len(manifest.segments), environment.file_bytes())

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """The segments as they are now, for tools. Keep it short: freed pages wait for it."""
        return self._store.snapshots.read()

    def used_bytes(self) -> int:
        """`disk_bytes` without the free pages, which later writes will fill."""
        with self._store.environment.read() as transaction:
            return transaction.used_bytes()

    def wait_for_merges(self) -> None:
        """Returns when this process has no merge left to do."""
        self._store.merger.wait()

    def close(self) -> None:
        """Lets running calls and due merges finish. Later calls raise `CatalogError`."""
        with self._closing:
            store, self._open_store = self._open_store, None
        if store:
            release_store(store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _store(self) -> Store:
        store = self._open_store
        if store is None:
            raise CatalogError("the catalog is closed")
        return store


def _public(product_id: str, product: ProductRecord) -> Product:
    return Product(product_id, product.metadata, [ProductImage(*pair) for pair in product.sources.items()])
