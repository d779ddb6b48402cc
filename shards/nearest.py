"""The images that look most like a query to the model: a shortlist by signature, with exact similarities."""

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import InvalidArgumentError
from packshot.shards.interface import NearestQuery, Neighbours
from packshot.shards.records import Place, image_id_of, read_extras, read_product_id
from packshot.shards.snapshot import Snapshot
from packshot.vision.jit import fast_kernel
from packshot.vision.signatures import BITS


def check_signatures(signatures: NDArray[np.uint64], rows: int) -> None:
    if getattr(signatures, "dtype", None) != np.uint64 or signatures.shape != (rows, 2):
        raise InvalidArgumentError(f"signatures must be a uint64 array of the shape ({rows}, 2)")


def signature_distances(images: NDArray[np.uint64], queries: NDArray[np.uint64]) -> NDArray[np.uint8]:
    """(images, queries), in bits."""
    low, high = (np.bitwise_count(images[:, half, None] ^ queries[:, half]) for half in (0, 1))
    return np.asarray(low + high)


def find_nearest(snapshot: Snapshot, query: NearestQuery) -> Neighbours:
    embeddings = query.embeddings
    if embeddings.dtype != np.float32 or embeddings.ndim != 2 or not np.isfinite(embeddings).all():
        raise InvalidArgumentError("embeddings must be a finite float32 array of the shape (rows, d)")
    if query.shortlist < 1:
        raise InvalidArgumentError("shortlist must be at least 1")
    check_signatures(query.signatures, len(embeddings))
    signatures: dict[Place, NDArray[np.uint64]] = {}
    for signature in query.signatures:
        signatures |= _closest(snapshot, signature, query.shortlist)
    stored = {place: read_extras(snapshot.transaction, place).embedding for place in signatures}
    if any(embedding is None or embedding.shape != embeddings.shape[1:] for embedding in stored.values()):
        raise InvalidArgumentError("the query's embeddings are not of the catalog's model")
    return Neighbours(
        [read_product_id(snapshot.transaction, product) for product, _ in stored],
        [image_id_of(image) for _, image in stored],
        signature_distances(np.array([*signatures.values()], np.uint64).reshape(-1, 2), query.signatures),
        dot_products(
            np.array([*stored.values()], np.float32).reshape(len(stored), embeddings.shape[1]),
            np.array(embeddings, order="C"),
        ),
    )


def _closest(
    snapshot: Snapshot, signature: NDArray[np.uint64], count: int
) -> dict[Place, NDArray[np.uint64]]:
    """The `count` first by distance and then image id, and any other product's copy of the last."""
    found: list[tuple[int, int, int, NDArray[np.uint64]]] = []
    for live in snapshot.segments:
        table = live.segment.table
        distances = signature_distances(table.signatures, signature[None])[:, 0]
        distances[live.dead | ~table.embedded] = BITS + 1
        farthest = min(int(np.bincount(distances).cumsum().searchsorted(count)), BITS)
        slots = np.flatnonzero(distances <= farthest)
        columns = distances[slots].tolist(), table.images[slots].tolist(), table.products[slots].tolist()
        found += zip(*columns, table.signatures[slots], strict=True)
    found.sort(key=lambda row: row[:2])
    last = found[:count][-1][:2] if found else ()
    return {(product, image): bits for distance, image, product, bits in found if (distance, image) <= last}


@fast_kernel
def dot_products(images: NDArray[np.float32], queries: NDArray[np.float32]) -> NDArray[np.float32]:
    """(images, queries). BLAS would round an image's sums differently beside other images."""
    products = np.empty((len(images), len(queries)), np.float32)
    for i in range(len(images)):
        for j in range(len(queries)):
            total = np.float32(0)
            for axis in range(images.shape[1]):
                total += images[i, axis] * queries[j, axis]
            products[i, j] = total
    return products
