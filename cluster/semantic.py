"""The model's evidence: for products with little print, and for those that local features leave in doubt."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from packshot.cluster.evidence import Entry, Evidence, Likeness
from packshot.cluster.inquiry import IMAGES_PER_PRODUCT, Inquiry, Look, Sight
from packshot.cluster.retrieval import nearest
from packshot.cluster.verdict import by_place, first_of_each_product
from packshot.shards.interface import NearestQuery
from packshot.vision.coded import CodedFeatures
from packshot.vision.model import Model
from packshot.vision.signatures import Signer
from packshot.vision.views import MIDDLE, rectified, whole_and_middle

Vectors = NDArray[np.float32]

BY_SIGNATURE = 1000  # images that the embeddings rescore; 200 miss the nearest for one photo in ten
NEIGHBOURS = 20  # products whose mean is what the shortlist has in common
COMMON = 0.8  # of that mean is removed; all of it would leave nothing of a catalog with one product
NEAR = 0.1  # cosine behind the best at which being distinct counts 1 / e; far off, anything is distinct


@dataclass(frozen=True)
class _Impression:
    """What the model and the colour words make of the photo. All vectors have unit length."""

    whole: Vectors
    middle: Vectors
    overall: Vectors  # their mean
    focused: Vectors  # the located product, or else `overall`
    colours: Vectors


def with_likeness(
    inquiry: Inquiry,
    model: Model,
    signer: Signer,
    sight: Sight,
    look: Look,
    evidence: Sequence[Evidence],
    top: int,
) -> list[Evidence]:
    """The located images and those that the model finds, each with its likeness to the photo."""
    located = [item for item in evidence if item.placement]
    impression = _impression(inquiry, model, located)
    rows = np.stack([impression.overall, impression.focused])
    query = NearestQuery(rows, signer.sign(rows), max(BY_SIGNATURE, IMAGES_PER_PRODUCT * top))
    hits = nearest(inquiry.index.shards, query, max(NEIGHBOURS, top), IMAGES_PER_PRODUCT)
    inquiry.clock.lap("nearest")
    alike = [Evidence(item.entry) for item in inquiry.fetch(hits)]
    known = {item.entry for item in located}
    tried = inquiry.verify(sight, [item for item in alike[: look.products] if item.entry not in known], look)
    rest = [item for item in alike[look.products :] if item.entry not in known]
    everything = inquiry.tell_apart(located + tried + rest)
    if not everything:
        return []
    neighbours = [item.entry for item in first_of_each_product(alike or located)[:NEIGHBOURS]]
    likeness = _likenesses(inquiry, impression, [item.entry for item in everything], neighbours)
    inquiry.clock.lap("fusion")
    return [replace(item, likeness=own) for item, own in zip(everything, likeness, strict=True)]


def _impression(inquiry: Inquiry, model: Model, located: Sequence[Evidence]) -> _Impression:
    views = whole_and_middle(inquiry.photo)
    codebook = inquiry.index.codebook
    colours = _colour_histogram(
        codebook.describe(views[1], codebook.detector.catalog), codebook.colours.words
    )
    for leader, *_ in by_place(located)[:1]:
        views.append(
            rectified(inquiry.close_up(leader.located), leader.entry.face, leader.located.check.matrix)
        )
    whole, middle, *product = model.embed(views)
    inquiry.clock.lap("model")
    overall = unit(whole + middle)
    return _Impression(whole, middle, overall, product[0] if product else overall, colours)


def _likenesses(
    inquiry: Inquiry, photo: _Impression, entries: Sequence[Entry], neighbours: Sequence[Entry]
) -> list[Likeness]:
    embeddings = embeddings_of(entries)
    cosines = embeddings @ photo.overall
    common = COMMON * embeddings_of(neighbours).mean(axis=0)
    distinct = (
        unit(embeddings - common) @ unit(photo.overall - common) * np.exp((cosines - cosines.max()) / NEAR)
    )
    by_product: dict[str, dict[Entry, float]] = defaultdict(dict)
    for entry, cosine in zip(entries, cosines.tolist(), strict=True):
        by_product[entry.product_id][entry] = cosine
    overall = {
        name: float(np.mean(sorted(own.values())[-IMAGES_PER_PRODUCT:])) for name, own in by_product.items()
    }
    frame = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    return [
        Likeness(
            overall=overall[entry.product_id],
            distinct=float(own_distinct),
            focused=float(embedding @ photo.focused),
            colours=float(
                _colour_histogram(entry.stored.record.features, len(photo.colours)) @ photo.colours
            ),
            outline=(0.5 + frame * (MIDDLE if embedding @ (photo.middle - photo.whole) > 0 else 1))
            * inquiry.photo.size,
        )
        for entry, embedding, own_distinct in zip(entries, embeddings, distinct, strict=True)
    ]


def embeddings_of(entries: Sequence[Entry]) -> Vectors:
    return np.array([entry.stored.record.embedding for entry in entries], np.float32)


def _colour_histogram(features: CodedFeatures, words: int) -> Vectors:
    """Roots of the counts, so that no single colour word decides."""
    if features.colours is None:  # stored without a single feature
        return np.zeros(words, np.float32)
    return unit(np.sqrt(np.bincount(features.colours, minlength=words), dtype=np.float32))


def unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9), np.float32)
