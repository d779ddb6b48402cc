"""Questions to all the shards, merged so that their number never changes the answer."""

from collections.abc import Sequence

import numpy as np

from packshot.cluster.shard_set import ShardSet
from packshot.shards.interface import ColourQuery, Hit, NearestQuery, Retrieval, top_products


def merged(answers: Sequence[Retrieval], products: int, images_per_product: int) -> Retrieval:
    return Retrieval(
        top_products((hit for answer in answers for hit in answer.hits), products, images_per_product),
        retrieved=sum(answer.retrieved for answer in answers),
        images=sum(answer.images for answer in answers),
    )


def nearest(shards: ShardSet, query: NearestQuery, products: int, images_per_product: int) -> list[Hit]:
    """The best of the rows' shortlists. A hit's score is its largest dot product, with the row `hit.row`."""
    answers = shards.ask_all(lambda shard: shard.nearest(query))
    ids = [pair for answer in answers for pair in zip(answer.image_ids, answer.product_ids, strict=True)]
    by_id = np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int64)
    distances = np.concatenate([answer.distances for answer in answers])[by_id]
    similarities = np.concatenate([answer.similarities for answer in answers])
    listed = by_id[np.unique(distances.argsort(axis=0, kind="stable")[: query.shortlist])]
    hits = (
        Hit(ids[i][1], ids[i][0], float(similarities[i].max()), int(similarities[i].argmax()))
        for i in listed.tolist()
    )
    return top_products(hits, products, images_per_product)


def rank_sparcl(shards: ShardSet, query: ColourQuery) -> Retrieval:
    answers = shards.ask_all(lambda shard: shard.scan_colours(query))
    return merged(answers, query.products, query.images_per_product)


def response_ratio(found: Retrieval) -> float:
    """The share of the catalog's images that the index retrieved."""
    return found.retrieved / max(found.images, 1)
