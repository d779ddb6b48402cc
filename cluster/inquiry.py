"""The steps that one search can take with local features. `cascade.py` decides which."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packshot.cluster.evidence import Entry, Evidence, Placement
from packshot.cluster.fusion import preference
from packshot.cluster.shard_set import ShardSet
from packshot.cluster.stopwatch import Stopwatch
from packshot.cluster.verdict import by_place, first_of_each_product
from packshot.cluster.weights import WordWeights
from packshot.shards.interface import Hit, ScanQuery
from packshot.vision.codebook import Codebook
from packshot.vision.coded import CodedFeatures
from packshot.vision.cutout import Cutout
from packshot.vision.detectors import View
from packshot.vision.face import check_face
from packshot.vision.geometry import Matrix, Pose, area, corners, locate, transform
from packshot.vision.model import Model
from packshot.vision.resize import rescaling
from packshot.vision.scene import Scene
from packshot.vision.signatures import Signer
from packshot.vision.variants import Shortfall, compare_variants

IMAGES_PER_PRODUCT = 3  # on a shortlist
LEAST_INLIERS = 2.5  # with fewer, or with less structure, a pose is nearly always chance
LEAST_STRUCTURE = 0.15
MOST_VARIANTS = 6  # compared with each other at one place
VARIANT_REACH = 6.0  # log odds behind the leader from which no detail could put a variant first
CLOSE_UP_SIDE = 400  # px of a product at which it is compared closely, if the photo has them


@dataclass(frozen=True)
class Index:
    """What a search needs of a catalog."""

    shards: ShardSet
    weights: WordWeights
    codebook: Codebook
    model: Model | None
    signer: Signer | None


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

    def poses(self, entry: Entry) -> Iterator[Pose]:
        """In the photo's pixels: the best, then the best outside that one, and so on."""
        record = entry.stored.record
        for pose in locate(self.features, record.features, record.size):
            yield Pose(self.to_photo @ pose.matrix, pose.inliers)

    def check(self, item: Evidence, pose: Pose) -> Evidence:
        """With its placement, unless the face check shows the pose to be chance."""
        check = check_face(self.scene, item.entry.face, pose.matrix)
        if check.structure < LEAST_STRUCTURE:
            return item
        outline = transform(check.matrix, corners(item.entry.face.size)) + 0.5
        share = area((outline / self.scene.size).clip(0, 1))
        return replace(item, placement=Placement(pose.inliers, check, outline, share))


class Inquiry:
    """Coordinates are pixels of the cutout at full size."""

    def __init__(self, index: Index, photo: Cutout) -> None:
        self.index, self.photo, self.clock = index, photo, Stopwatch()
        self._entries: dict[tuple[str, str], Entry] = {}

    def see(self, look: Look) -> Sight:
        size = look.view.size_for(self.photo.size)
        pixels = self.photo.at(size)
        self.clock.lap("decode")
        features = self.index.codebook.detector.extract(pixels, look.view.features)
        self.clock.lap("features")
        coded = self.index.codebook.visual.encode(features, look.words)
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
        poses = {
            item: pose
            for item in found
            if item.scanned >= least_score and (pose := next(sight.poses(item.entry), None))
        }
        self.clock.lap("geometry")
        best = sorted(poses, key=lambda item: -poses[item].inliers)[: look.checked]
        checked = {
            item: sight.check(item, poses[item])
            for item in best
            if poses[item].inliers >= max(look.least * poses[best[0]].inliers, LEAST_INLIERS)
        }
        self.clock.lap("face")
        return [checked.get(item, item) for item in found]

    def tell_apart(self, evidence: Sequence[Evidence]) -> list[Evidence]:
        """Compare the likeliest product with the others that were located at its place."""
        plain = [replace(item, shortfall=Shortfall()) for item in evidence]
        here = next(iter(by_place(item for item in plain if item.placement)), [])
        close = (item for item in here if preference(item) > preference(here[0]) - VARIANT_REACH)
        rivals = first_of_each_product(close)[:MOST_VARIANTS]
        if len(rivals) < 2:
            return plain
        variants = [(item.entry.face, item.located.check.matrix) for item in rivals]
        shortfalls = compare_variants(self.close_up(rivals[0].located), variants)
        own = {item.entry.product_id: each for item, each in zip(rivals, shortfalls, strict=True)}
        worst = Shortfall(max(s.structure for s in shortfalls), max(s.colour for s in shortfalls))
        compared = {item: replace(item, shortfall=own.get(item.entry.product_id, worst)) for item in here}
        self.clock.lap("variants")
        return [compared.get(item, item) for item in plain]

    def close_up(self, placement: Placement) -> Scene:
        """The photo, decoded large enough to show this part in detail."""
        zoom = CLOSE_UP_SIDE / math.sqrt(max(area(placement.outline), 1))
        return Scene(self.photo.at_least(math.ceil(zoom * max(self.photo.size))), self.photo.size)
