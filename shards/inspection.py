"""Looks for damage in one shard: in its pages, in its values, and between its records and its index."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import CatalogError
from packshot.shards import keys
from packshot.shards.environment import DATA_FILE, storage_errors, structural_faults
from packshot.shards.interface import ImageRecord
from packshot.shards.records import (
    Place,
    angle_steps,
    check_features,
    each_product,
    image_id_of,
    image_number,
    read_image,
    read_product_id,
)
from packshot.shards.segment import ANGLE_MASK, Postings, word_ranges
from packshot.shards.snapshot import LiveSegment, Manifest, Snapshot
from packshot.shards.store import open_store, release_store
from packshot.shards.transaction import DamageError, Transaction

_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads a change over all the higher bits

Summary = tuple[int, int, list[int] | None]  # an image's number of features, their fingerprint, its signature


def shard_faults(path: Path) -> list[str]:
    """Empty if the shard is sound. It changes nothing, and others may read and write meanwhile."""
    try:
        with storage_errors(path), ExitStack() as stack:
            written = (path / DATA_FILE).stat().st_mtime_ns
            faults = structural_faults(path)
            if faults and written == (path / DATA_FILE).stat().st_mtime_ns:
                return _of_pages(faults)  # LMDB must not follow these pages
            store = open_store(path)
            stack.callback(release_store, store)
            with store.environment.read() as transaction:
                # A writer has moved pages under the first look; a running transaction keeps them in place.
                if faults and (faults := structural_faults(path)):
                    return _of_pages(faults)
                if broken := [_broken(transaction, key) for key in transaction.broken_keys()]:
                    return broken
            with store.snapshots.read() as snapshot:
                return list(_contradictions(snapshot, store.words))
    except CatalogError as error:
        return [error.what if isinstance(error, DamageError) else str(error)]


def _of_pages(faults: list[str]) -> list[str]:
    return [f"{DATA_FILE} is cut short or has a broken page ({fault})" for fault in faults]


def _broken(transaction: Transaction, key: bytes) -> str:
    owner = ""
    if place := keys.place_in(key):
        with suppress(DamageError):
            owner = f" of product {read_product_id(transaction, place[0])!r}"
    return f"{keys.describe(key)}{owner} fails its checksum"


def _contradictions(snapshot: Snapshot, words: int) -> Iterator[str]:
    transaction, indexed = snapshot.transaction, dict[Place, Summary]()
    for live in snapshot.segments:
        for place, summary in _indexed(transaction, live, words):
            if indexed.setdefault(place, summary) is not summary:
                yield f"image {image_id_of(place[1])} is indexed twice"
    manifest, products, images = Manifest.read(transaction), 0, 0
    for product_id, product in each_product(transaction):
        products, images = products + 1, images + len(product.sources)
        if read_product_id(transaction, product.number) != product_id:
            yield f"product {product_id!r} has the number of another"
        for image_id in product.sources:
            known = indexed.pop((product.number, image_number(image_id)), None)
            try:
                if known != _summary(read_image(transaction, product, image_id, words), words):
                    yield f"image {image_id} of product {product_id!r} is not indexed as it is stored"
            except (DamageError, ValueError) as error:
                yield f"product {product_id!r}: {getattr(error, 'what', error)}"
    for _, image in indexed:
        yield f"image {image_id_of(image)} is indexed, but no product has it"
    if products != manifest.products:
        yield f"there are {products:,} products, and there should be {manifest.products:,}"
    for kind, what in keys.OF_AN_IMAGE.items():
        if (surplus := sum(1 for _ in transaction.keys(kind)) - images) > 0:
            yield f"the {what} of {surplus:,} deleted images is still there"


def _indexed(transaction: Transaction, live: LiveSegment, vocabulary: int) -> Iterator[tuple[Place, Summary]]:
    segment, table = live.segment, live.segment.table
    parts, sums = segment.parts(transaction), np.zeros(len(table), np.uint64)
    for words in word_ranges([segment.directory], vocabulary):
        starts = segment.directory.start_of(words)
        span = int(starts[0]), int(starts[-1])
        postings = Postings(
            np.repeat(words[:-1], np.diff(starts)),
            parts.codes(*span),
            parts.tags(*span),
            parts.colours(*span),
        )
        np.add.at(sums, segment.slots_in(postings.tags), _fingerprints(postings))
    for slot in np.flatnonzero(~live.dead).tolist():
        signature = table.signatures[slot].tolist() if table.embedded[slot] else None
        place = table.products.item(slot), table.images.item(slot)
        yield place, (table.feature_counts.item(slot), sums.item(slot), signature)


def _summary(image: ImageRecord, words: int) -> Summary:
    features = image.features
    check_features(features, words)
    postings = Postings(
        features.words[:, 0].astype(np.uint32),
        features.codes[:, 0],
        angle_steps(features).astype(np.uint32),
        features.colours_or_zeros(),
    )
    signature = None if image.signature is None else image.signature.tolist()
    return len(features.words), int(_fingerprints(postings).sum()), signature


def _fingerprints(postings: Postings) -> NDArray[np.uint64]:
    """Their sum over an image does not depend on the order, or on the image's slot."""
    mixed = postings.codes
    for column in (postings.words, postings.tags & ANGLE_MASK, postings.colours):
        mixed = (mixed ^ column.astype(np.uint64)) * _ODD
    return mixed
