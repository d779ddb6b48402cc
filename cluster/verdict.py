"""From odds to an answer. Products at one place in the photo compete; those at different places do not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from packshot.cluster.evidence import Evidence
from packshot.cluster.fusion import FITTED, preference, presence
from packshot.proto.results import Candidate, Status
from packshot.vision.cutout import Cutout
from packshot.vision.geometry import overlap

AMBIGUOUS = 0.95  # how sure it must be that one of several products is there
SAME_PLACE = 0.5  # overlap of two outlines


@dataclass(frozen=True)
class Judged:
    evidence: Evidence
    confidence: float
    any_here: float  # the confidences of all the products at its place, summed
    score: float


def by_place(evidence: Iterable[Evidence]) -> list[list[Evidence]]:
    """The likeliest first, among places and within each. What was not located joins the first place."""
    places: list[list[Evidence]] = []
    for item in sorted(evidence, key=_order):
        place = next((place for place in places if _compete(place[0], item)), None)
        if place is None:
            places.append([item])
        else:
            place.append(item)
    return places


def judge(evidence: Iterable[Evidence]) -> list[Judged]:
    """Each product with its best evidence, best first."""
    judged = {}
    for place in by_place(evidence):
        rivals = first_of_each_product(place)
        scores = [preference(item) for item in rivals]
        any_here = 1 / (1 + math.exp(-presence(rivals[0])))
        # What only the scan speaks for can be right only if the leader is not.
        doubt = 1 - any_here if rivals[0].placement else 1
        doubts = [1 if item.placement or item.likeness else doubt for item in rivals]
        shares = _even_among_twins(
            rivals, [own * math.exp(score - scores[0]) for own, score in zip(doubts, scores, strict=True)]
        )
        per_share = any_here / sum(shares)
        for item, score, share in zip(rivals, scores, shares, strict=True):
            judged[item] = Judged(item, share * per_share, any_here, score)
    return [judged[item] for item in first_of_each_product(sorted(judged, key=_order))]


def first_of_each_product(evidence: Iterable[Evidence]) -> list[Evidence]:
    first: dict[str, Evidence] = {}
    for item in evidence:
        first.setdefault(item.entry.product_id, item)
    return list(first.values())


def status_of(ranking: list[Judged]) -> Status:
    if ranking and ranking[0].confidence >= FITTED["match"]:
        return "match"
    return "ambiguous" if ranking and ranking[0].any_here >= AMBIGUOUS else "no_match"


def candidate_of(judged: Judged, photo: Cutout) -> Candidate:
    evidence = judged.evidence
    box = outline = None
    if seen := evidence.placement or evidence.likeness:
        a, b, c, d = ((x, y) for x, y in (seen.outline + photo.origin).round(1).tolist())
        within = (seen.outline.clip(0, photo.size) + photo.origin).round(1)
        x1, y1, x2, y2 = np.concatenate([within.min(axis=0), within.max(axis=0)]).tolist()
        box, outline = (x1, y1, x2, y2), (a, b, c, d)
    metadata = evidence.entry.stored.metadata
    return Candidate(*evidence.entry.key, judged.score, judged.confidence, box, outline, metadata)


def _even_among_twins(rivals: list[Evidence], shares: list[float]) -> list[float]:
    """Between two copies of one picture, any lead is an accident of their compression."""
    best: dict[int | None, float] = {}
    kinds = (item.shortfall.kind for item in rivals)
    return [
        share if kind is None else best.setdefault(kind, share)
        for kind, share in zip(kinds, shares, strict=True)
    ]


def _compete(first: Evidence, second: Evidence) -> bool:
    if first.placement is None or second.placement is None:
        return True
    return overlap(first.placement.outline, second.placement.outline) >= SAME_PLACE


def _order(evidence: Evidence) -> tuple[float, tuple[str, str]]:
    return -preference(evidence), evidence.entry.key
