"""Applies writes within one transaction: records, tombstones and at most one new segment."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import InvalidArgumentError
from packshot.shards import keys
from packshot.shards.changes import record_changes
from packshot.shards.interface import Amend, Delete, ImageRecord, Put, SetValue, Write
from packshot.shards.records import (
    Place,
    ProductRecord,
    encode_extras,
    encode_features,
    feature_rows,
    histogram_norm,
    image_number,
    read_product,
)
from packshot.shards.segment import ANGLE_BITS, ImageTable, Postings, SegmentWriter
from packshot.shards.snapshot import Manifest, SegmentInfo, Snapshots, write_tombstones
from packshot.shards.transaction import DamageError, Transaction


def apply_writes(snapshots: Snapshots, writes: Sequence[Write]) -> tuple[list[bool], Manifest]:
    """Returns which writes found their target, and the manifest as committed."""

    def apply(transaction: Transaction) -> tuple[list[bool], Manifest]:
        batch = _Batch(transaction, snapshots)
        found = [batch.apply(write) for write in writes]
        batch.finish()
        return found, batch.manifest

    return snapshots.environment.write(apply)


class _Batch:
    def __init__(self, transaction: Transaction, snapshots: Snapshots) -> None:
        self._transaction = transaction
        self._snapshots = snapshots
        self.manifest = Manifest.read(transaction)
        self._products: dict[str, ProductRecord] = {}  # changed, and not yet stored
        self._deleted: dict[int, str] = {}  # product ids by number
        # The new segment's images, with their features as they are stored.
        self._added: dict[Place, tuple[ImageRecord, NDArray[np.void]]] = {}
        self._removed: set[Place] = set()  # images of the older segments

    def apply(self, write: Write) -> bool:
        match write:
            case Put():
                return self._put(write)
            case Amend():
                return self._amend(write)
            case Delete(product_id):
                return self._delete(product_id)
            case SetValue(name, value):
                found = self._transaction.delete(keys.value(name))
                self._transaction.put(keys.value(name), value)
                return found
        raise InvalidArgumentError(f"not a write: {type(write).__name__}")

    def finish(self) -> None:
        for product_id, product in self._products.items():
            self._transaction.put(keys.product(product_id), product.encode(product_id))
        if touched := self._deleted | {product.number: name for name, product in self._products.items()}:
            record_changes(self._transaction, touched)
        if self._removed:
            self._bury_removed()
        if self._added:
            self._write_segment()
        self.manifest.write(self._transaction)

    def _find(self, product_id: str) -> ProductRecord | None:
        return self._products.get(product_id) or read_product(self._transaction, product_id)

    def _put(self, put: Put) -> bool:
        existing = self._find(put.product_id)
        product = self._products[put.product_id] = existing or self._create(put.product_id)
        if put.replace_product:
            product.metadata.clear()
            self._remove_images(product, list(product.sources))
        elif put.replace_sources:
            sources = {image.source for image in put.images} - {""}  # pictures from memory have none
            self._remove_images(product, [i for i, source in product.sources.items() if source in sources])
        product.metadata.update(put.metadata)
        for image in put.images:
            self._add_image(product, image)
        return existing is not None

    def _amend(self, amend: Amend) -> bool:
        product = self._find(amend.product_id)
        if product is None:
            return False
        self._products[amend.product_id] = product
        for name in list(product.metadata) if amend.replace_metadata else amend.drop_fields:
            product.metadata.pop(name, None)
        product.metadata.update(amend.metadata)
        self._remove_images(product, [each for each in product.sources if each in amend.drop_images])
        return True

    def _create(self, product_id: str) -> ProductRecord:
        if not product_id:
            raise InvalidArgumentError("a product id cannot be empty")
        product = ProductRecord(self.manifest.take_number())
        self._transaction.put(keys.product_id(product.number), product_id.encode())
        self.manifest.products += 1
        return product

    def _delete(self, product_id: str) -> bool:
        product = self._find(product_id)
        if product is None:
            return False
        self._remove_images(product, list(product.sources))
        self._products.pop(product_id, None)
        self._deleted[product.number] = product_id
        self._transaction.delete(keys.product(product_id))
        self._transaction.delete(keys.product_id(product.number))
        self.manifest.products -= 1
        return True

    def _add_image(self, product: ProductRecord, image: ImageRecord) -> None:
        place = (product.number, image_number(image.image_id))
        if image.image_id in product.sources:
            self._unindex(place)
        rows = feature_rows(image.features, self._snapshots.vocabulary)
        self._added[place] = image, rows
        self._transaction.put(keys.extras(*place), encode_extras(image))
        self._transaction.put(keys.features(*place), encode_features(image.size, rows))
        self._transaction.put(keys.picture(*place), image.picture)
        product.sources[image.image_id] = image.source

    def _remove_images(self, product: ProductRecord, image_ids: list[str]) -> None:
        for image_id in image_ids:
            place = (product.number, image_number(image_id))
            self._unindex(place)
            self._transaction.delete(keys.features(*place))
            self._transaction.delete(keys.picture(*place))
            self._transaction.delete(keys.extras(*place))
            del product.sources[image_id]

    def _unindex(self, place: Place) -> None:
        if self._added.pop(place, None) is None:
            self._removed.add(place)

    def _bury_removed(self) -> None:
        products = np.unique([product for product, _ in self._removed])
        buried = 0
        # We hold the write lock, so this snapshot is the state that our transaction began with.
        with self._snapshots.read() as snapshot:
            for index, live in enumerate(snapshot.segments):
                table = live.segment.table
                slots = [
                    slot
                    for slot in table.slots_of(products).tolist()
                    if not live.dead[slot]
                    and (table.products.item(slot), table.images.item(slot)) in self._removed
                ]
                if slots:
                    dead = live.dead.copy()
                    dead[slots] = True
                    self.manifest.segments[index] = write_tombstones(self._transaction, live.info, dead)
                    buried += len(slots)
        if buried != len(self._removed):
            raise DamageError("the segments and the products disagree")

    def _write_segment(self) -> None:
        places = sorted(self._added)
        records, images = zip(*(self._added[place] for place in places), strict=True)
        table = ImageTable(
            np.array([product for product, _ in places], np.int64),
            np.array([image for _, image in places], np.uint64),
            np.array([len(rows) for rows in images], np.uint16),
            np.array([histogram_norm(rows["word"]) for rows in images]),
            np.array([record.signature is not None for record in records]),
            np.array([(0, 0) if r.signature is None else r.signature.tolist() for r in records], np.uint64),
        )
        rows = np.frombuffer(b"".join(rows.data for rows in images), images[0].dtype)
        tags = np.repeat(np.arange(len(table), dtype=np.uint32) << ANGLE_BITS, table.feature_counts)
        tags |= rows["angle"]
        number = self.manifest.take_number()
        writer = SegmentWriter(number, self._snapshots.vocabulary, self._transaction.put)
        colours = np.concatenate([record.features.colours_or_zeros() for record in records])
        writer.append(Postings(rows["word"].astype(np.uint32), rows["code"], tags, colours))
        writer.finish(table)
        self.manifest.segments.append(SegmentInfo(number, len(table), writer.postings))
