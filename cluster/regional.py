"""The coordinator's part of Zhang et al., "Product Image Search with Regional Evidences".

The equations are in `shards/regional.py`.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from packshot.cluster.records import Recorder
from packshot.cluster.retrieval import merged
from packshot.cluster.shard_set import ShardSet
from packshot.proto.requests import SearchOptions
from packshot.shards.interface import RegionalQuery, Retrieval
from packshot.vision.coded import CodedFeatures
from packshot.vision.regions import crop, inside, propose_regions
from packshot.vision.resize import Pixels, size_of

# For each query feature. With more than one, the bag of words would no longer be a cosine.
WORDS_EACH = {"hamming": 5, "bow": 1}


@dataclass(frozen=True)
class Regions:
    boxes: NDArray[np.float64]  # (regions, 4): x1, y1, x2, y2 in the features' pixels
    signatures: NDArray[np.uint64] | None = None  # (regions, 2)


def find_regions(pixels: Pixels, count: int) -> Regions:
    """The whole photo stands in if none is asked for, or none is found."""
    boxes = propose_regions(pixels, count)
    return Regions(boxes if len(boxes) else np.array([(0, 0, *size_of(pixels))], np.float64))


def signed(regions: Regions, pixels: Pixels, recorder: Recorder) -> Regions:
    """With their semantic evidence, if the catalog has a model."""
    if not (recorder.model and recorder.signer):
        return regions
    if recorder.preset.embeds_crops:
        embeddings = recorder.model.embed([crop(pixels, box) for box in regions.boxes])
    else:
        embeddings = recorder.model.embed_regions(pixels, regions.boxes)
    return replace(regions, signatures=recorder.signer.sign(embeddings))


def rank_regional(
    shards: ShardSet, features: CodedFeatures, regions: Regions, options: SearchOptions
) -> Retrieval:
    """Each product's best image. A hit's `row` is the region that gave its score."""
    used = slice(WORDS_EACH[options.kernel])
    query = RegionalQuery(
        CodedFeatures(features.keypoints, features.words[:, used], features.codes[:, used]),
        inside(features.keypoints, regions.boxes),
        regions.signatures if options.verify else None,
        options.kernel,
        float(options.theta),
        options.top,
        images_per_product=1,
    )
    return merged(shards.ask_all(lambda shard: shard.scan_regions(query)), options.top, 1)
