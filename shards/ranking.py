"""From the scores of a shard's images to its best products."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from packshot.proto.errors import InvalidArgumentError
from packshot.shards.interface import Hit, Retrieval, top_products
from packshot.shards.records import image_id_of, read_product_id
from packshot.shards.snapshot import LiveSegment, Snapshot


@dataclass(frozen=True)
class Scores:
    """Some live images of one segment."""

    live: LiveSegment
    slots: NDArray[np.int64]
    scores: NDArray[np.float64]
    rows: NDArray[np.int64]  # of the query, that gave each score


def check_wanted(products: int, images_per_product: int) -> None:
    if min(products, images_per_product) < 1:
        raise InvalidArgumentError("products and images_per_product must be at least 1")


def retrieval(snapshot: Snapshot, scored: Sequence[Scores], products: int, images_each: int) -> Retrieval:
    return Retrieval(
        _best_hits(snapshot, scored, products, images_each),
        retrieved=sum(len(some.slots) for some in scored),
        images=sum(live.info.live for live in snapshot.segments),
    )


def _best_hits(snapshot: Snapshot, scored: Sequence[Scores], products: int, images_each: int) -> list[Hit]:
    if not any(len(some.slots) for some in scored):
        return []
    owners = np.concatenate([some.live.segment.table.products[some.slots] for some in scored])
    images = np.concatenate([some.live.segment.table.images[some.slots] for some in scored])
    scores = np.concatenate([some.scores for some in scored])
    rows = np.concatenate([some.rows for some in scored])
    contenders = np.flatnonzero(np.isin(owners, owners[scores >= _bar(owners, scores, products)]))
    own: dict[int, list[int]] = defaultdict(list)
    for i in contenders[np.lexsort((images[contenders], -scores[contenders]))].tolist():
        own[owners.item(i)].append(i)
    ids = {owner: read_product_id(snapshot.transaction, owner) for owner in own}
    hits = [
        Hit(ids[owner], image_id_of(images.item(i)), scores.item(i), rows.item(i))
        for owner, best in own.items()
        for i in best[:images_each]
    ]
    return top_products(hits, products, images_each)


def _bar(owners: NDArray[np.int64], scores: NDArray[np.float64], products: int) -> float:
    """A score that at least so many products reach, and not many more."""
    ordered, images = np.sort(scores), products
    while images < len(scores):
        if len(np.unique(owners[scores >= ordered[-images]])) >= products:
            return float(ordered[-images])
        images *= 4
    return float(ordered[0])
