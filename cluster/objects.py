"""Every instance in a photo: a shortlist for each tile, every pose of each image, and then their copies."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product, takewhile

import numpy as np

from packshot.cluster.evidence import Evidence
from packshot.cluster.fusion import presence
from packshot.cluster.inquiry import LEAST_INLIERS, Inquiry, Look, Sight
from packshot.cluster.verdict import AMBIGUOUS, SAME_PLACE, Judged, by_place, first_of_each_product, judge
from packshot.shards.interface import Hit
from packshot.vision.coded import CodedFeatures
from packshot.vision.detectors import View
from packshot.vision.geometry import Pose, overlap, transform
from packshot.vision.repeats import find_copies

LOOKS = (
    Look(View(640**2, 2, 2000), words=3, products=4, checked=40, least=0.3),
    Look(View(1800**2, 2, 12000), words=3, products=4, checked=120, least=0.3),
)
TILE_FEATURES = 400  # about as many as one product has, so that a small one tops its tile's shortlist
MOST_INSTANCES = 200  # of one image
COPY_SEARCHES = 4  # for each product
COPIED_VARIANTS = 4  # products that are tried on each copy
USUAL_SHARE = 1 / 3  # of a photo of one product
RECOGNISED = 0.4  # the confidence from which an instance is reported, unless it is surely one of several


def find_objects(inquiry: Inquiry) -> list[Judged]:
    """The best product at each place where one is recognised, the most confident first."""
    evidence: list[Evidence] = []
    for look in LOOKS:
        sight = inquiry.see(look)
        for item in inquiry.fetch(_tile_shortlists(inquiry, sight.features, look)):
            poses = takewhile(lambda pose: pose.inliers >= LEAST_INLIERS, sight.poses(item.entry))
            evidence += [_checked(sight, item, pose) for pose in islice(poses, MOST_INSTANCES)]
        inquiry.clock.lap("objects")
    located = [item for item in evidence if item.placement]
    located += [item for item in _copies(sight, by_place(located)) if item.placement]
    inquiry.clock.lap("objects")
    best = (judge(inquiry.tell_apart(place))[0] for place in by_place(located))
    recognised = (each for each in best if each.confidence >= RECOGNISED or each.any_here >= AMBIGUOUS)
    return sorted(recognised, key=lambda each: -each.confidence)


def _checked(sight: Sight, item: Evidence, pose: Pose) -> Evidence:
    """Being small does not count against an instance, as it does against a photo's main product."""
    found = sight.check(item, pose)
    return replace(found, placement=replace(found.placement, share=USUAL_SHARE)) if found.placement else found


def _tile_shortlists(inquiry: Inquiry, features: CodedFeatures, look: Look) -> list[Hit]:
    leading: list[Hit] = []
    for tile in _tiles(features):
        hits = inquiry.shortlist(tile, look.products)
        leading += [hit for hit in hits if hit.score >= look.least * hits[0].score]
    best: dict[tuple[str, str], Hit] = {}
    for hit in sorted(leading, key=lambda hit: -hit.score):
        best.setdefault((hit.product_id, hit.image_id), hit)
    return list(best.values())[: look.checked]


def _tiles(features: CodedFeatures) -> Iterator[CodedFeatures]:
    """All the features, then those of each tile of a grid whose tiles overlap by a third."""
    yield features
    across = round((len(features.words) / TILE_FEATURES) ** 0.5)
    if across > 1:
        places = features.keypoints[:, :2] * across / (features.keypoints[:, :2].max(axis=0) + 1)
        for centre in product(np.arange(across) + 0.5, repeat=2):
            inside = (np.abs(places - centre) < 0.75).all(axis=1)
            yield CodedFeatures(features.keypoints[inside], features.words[inside], features.codes[inside])


def _copies(sight: Sight, places: list[list[Evidence]]) -> list[Evidence]:
    """Small instances share too few features with the packshot, but look just like their neighbours."""
    copies: list[Evidence] = []
    searches: Counter[str] = Counter()
    for place in places:
        original = place[0]
        product_id = original.entry.product_id
        if presence(original) < 0 or searches[product_id] >= COPY_SEARCHES or _is_among(original, copies):
            continue
        searches[product_id] += 1
        copies += _copies_of(sight, first_of_each_product(place)[:COPIED_VARIANTS])
    return copies


def _copies_of(sight: Sight, variants: list[Evidence]) -> Iterator[Evidence]:
    """A copy inherits the original's inliers as far as it resembles it."""
    original = variants[0].located
    taken = [original.outline]
    for move, correlation in find_copies(sight.scene, original.outline):
        outline = transform(move, original.outline)
        if all(overlap(outline, other) < SAME_PLACE for other in taken):
            taken.append(outline)
            for item in variants:
                yield _checked(
                    sight, item, Pose(move @ item.located.check.matrix, original.inliers * correlation**2)
                )


def _is_among(original: Evidence, copies: list[Evidence]) -> bool:
    """Then a search from it would find the same again."""
    return any(
        copy.entry is original.entry
        and copy.placement is not None
        and overlap(copy.placement.outline, original.located.outline) > 0.8
        for copy in copies
    )
