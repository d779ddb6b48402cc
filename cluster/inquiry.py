"""The steps that one search can take with local features. `cascade.py` decides which."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packshot.cluster.evidence import Entry, Evidence
from packshot.cluster.fusion import log_odds
from packshot.cluster.shard_set import ShardSet
from packshot.cluster.stopwatch import Stopwatch
from packshot.cluster.verdict import SAME_PLACE, is_located
from packshot.cluster.weights import WordWeights
from packshot.shards.interface import Hit, ScanQuery
from packshot.vision.coded import CodedFeatures
from packshot.vision.cutout import Cutout
from packshot.vision.detectors import Detector, View
from packshot.vision.face import check_face
from packshot.vision.geometry import Matrix, Pose, area, corners, locate, overlap, transform
from packshot.vision.resize import rescaling
from packshot.vision.scene import Scene
from packshot.vision.variants import Shortfall, compare_variants
from packshot.vision.vocabulary import Vocabulary

IMAGES_PER_PRODUCT = 3  # on a shortlist
MOST_VARIANTS = 6  # compared with each other at one place
VARIANT_REACH = 6.0  # log odds behind the leader from which no detail could put a variant first
VARIANT_SIDE = 400  # px of the product at which variants are compared, if the photo has them


@dataclass(frozen=True)
class Index:
    """What a search needs of a catalog."""

    shards: ShardSet
    detector: Detector
    vocabulary: Vocabulary
    weights: WordWeights


@dataclass(frozen=True)
class Look:
    view: View
    words: int  # for each feature
    products: int  # on the shortlist
    checked: int  # images that get the face check, at most
    least: float  # an image goes on to the next step with this share of the best one's score or inliers


@dataclass(frozen=True)
class Sight:
    """The photo as one look sees it."""

    scene: Scene
    features: CodedFeatures
    to_photo: Matrix  # from the features' pixels


class Inquiry:
    """Coordinates are pixels of the cutout at full size."""

    def __init__(self, index: Index, photo: Cutout) -> None:
        self.index, self.photo, self.clock = index, photo, Stopwatch()
        self._entries: dict[tuple[str, str], Entry] = {}

    def see(self, look: Look) -> Sight:
        size = look.view.size_for(self.photo.size)
        pixels = self.photo.at(size)
        self.clock.lap("decode")
        features = self.index.detector.extract(pixels, look.view.features)
        self.clock.lap("features")
        coded = self.index.vocabulary.encode(features, look.words)
        self.clock.lap("words")
        return Sight(Scene(pixels, self.photo.size), coded, rescaling(size, self.photo.size))

    def shortlist(self, features: CodedFeatures, products: int) -> list[Hit]:
        weights = self.index.weights.current()[features.words]
        hits = self.index.shards.scan(ScanQuery(features, weights, products, IMAGES_PER_PRODUCT))
        self.clock.lap("scan")
        return hits

    def fetch(self, hits: Sequence[Hit]) -> list[Evidence]:
        """Leaves out what was deleted since the scan."""
        new = [hit for hit in hits if (hit.product_id, hit.image_id) not in self._entries]
        for hit, stored in zip(new, self.index.shards.fetch(new), strict=True):
            if stored:
                self._entries[hit.product_id, hit.image_id] = Entry(hit.product_id, stored)
        self.clock.lap("fetch")
        entries = (self._entries.get((hit.product_id, hit.image_id)) for hit in hits)
        return [Evidence(entry, hit.score) for hit, entry in zip(hits, entries, strict=True) if entry]

    def verify(self, sight: Sight, found: Sequence[Evidence], look: Look) -> list[Evidence]:
        """Locate each image, and check the faces of those with the most inliers."""
        least_score = look.least * max((item.scanned for item in found), default=0)
        poses = {}
        for item in found:
            record = item.entry.stored.record
            if item.scanned >= least_score and (
                pose := next(locate(sight.features, record.features, record.size), None)
            ):
                poses[item] = pose
        self.clock.lap("geometry")
        best = sorted(poses, key=lambda item: -poses[item].inliers)[: look.checked]
        checked = {
            item: self.check(sight, item, poses[item])
            for item in best
            if poses[item].inliers >= max(look.least * poses[best[0]].inliers, 1)
        }
        self.clock.lap("face")
        return [
            checked.get(item) or replace(item, inliers=poses[item].inliers if item in poses else 0)
            for item in found
        ]

    def check(self, sight: Sight, item: Evidence, pose: Pose) -> Evidence:
        check = check_face(sight.scene, item.entry.face, sight.to_photo @ pose.matrix)
        outline = transform(check.matrix, corners(item.entry.face.size)) + 0.5
        return replace(item, inliers=pose.inliers, check=check, outline=outline)

    def tell_apart(self, evidence: Sequence[Evidence]) -> list[Evidence]:
        """Compare the likeliest product with the others that were located at its place."""
        plain = [replace(item, shortfall=Shortfall()) for item in evidence]
        located = sorted(filter(is_located, plain), key=lambda item: (-log_odds(item), item.entry.key))
        if not located:
            return plain
        leader = located[0]
        here = [item for item in located if overlap(leader.outline, item.outline) >= SAME_PLACE]
        rivals: dict[str, Evidence] = {}
        for item in here:
            if len(rivals) < MOST_VARIANTS and log_odds(item) > log_odds(leader) - VARIANT_REACH:
                rivals.setdefault(item.entry.product_id, item)
        if len(rivals) < 2:
            return plain
        zoom = VARIANT_SIDE / math.sqrt(max(area(leader.outline), 1))
        scene = Scene(self.photo.at_least(math.ceil(zoom * max(self.photo.size))), self.photo.size)
        shortfalls = compare_variants(
            scene, [(item.entry.face, item.check.matrix) for item in rivals.values()]
        )
        by_product = dict(zip(rivals, shortfalls, strict=True))
        worst = Shortfall(max(s.structure for s in shortfalls), max(s.colour for s in shortfalls))
        self.clock.lap("variants")
        return [
            replace(item, shortfall=by_product.get(item.entry.product_id, worst)) if item in here else item
            for item in plain
        ]
