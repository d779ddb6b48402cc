"""What a search has learned about a catalog image, and the verdict that follows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from packshot.proto.results import Candidate, Metadata, Status
from packshot.shards.interface import Hit
from packshot.vision.face import FaceCheck
from packshot.vision.geometry import Points
from packshot.vision.resize import Size


@dataclass(frozen=True)
class Evidence:
    hit: Hit
    metadata: Metadata
    inliers: float = 0
    face: FaceCheck | None = None
    outline: Points | None = None  # in the photo at full size, from its top-left corner
    share: float = 0

    @cached_property
    def score(self) -> float:
        if self.face is None:
            return -20 + math.log1p(self.inliers) - 1 / (1 + self.hit.score)
        return -6 + 13 * self.face.structure + 4 * self.face.colour + 0.6 * math.log1p(self.inliers) + 1.0 * math.log(self.share + 0.01)


def ranked(evidence: Iterable[Evidence]) -> list[Evidence]:
    """Each product's best evidence, best first."""
    best: dict[str, Evidence] = {}
    for item in sorted(evidence, key=lambda e: (-e.score, e.hit.product_id, e.hit.image_id)):
        best.setdefault(item.hit.product_id, item)
    return list(best.values())


def is_sure(ranking: list[Evidence]) -> bool:
    return bool(ranking) and ranking[0].score > 2 and (len(ranking) < 2 or ranking[0].score > ranking[1].score + 2)


def verdict(ranking: list[Evidence]) -> Status:
    if not ranking or ranking[0].score < 0:
        return "no_match"
    return "ambiguous" if len(ranking) > 1 and ranking[1].score > ranking[0].score - 0.2 else "match"


def candidate(evidence: Evidence, photo_size: Size) -> Candidate:
    box = outline = None
    if evidence.outline is not None:
        a, b, c, d = ((x, y) for x, y in evidence.outline.round(1).tolist())
        outline = a, b, c, d
        x1, y1 = evidence.outline.min(axis=0).clip(0, photo_size).round(1).tolist()
        x2, y2 = evidence.outline.max(axis=0).clip(0, photo_size).round(1).tolist()
        box = x1, y1, x2, y2
    hit, confidence = evidence.hit, 1 / (1 + math.exp(-evidence.score))
    return Candidate(hit.product_id, hit.image_id, evidence.score, confidence, box, outline, evidence.metadata)
